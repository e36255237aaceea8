"""meta-d′ over time."""

from pathlib import Path
from typing import Any

import pandas as pd

from metasense.report.canvas import dashes, figure, legend_beside

_MOST_IN_LEGEND = 20


def draw_windows(windows: pd.DataFrame, title: str, path: Path) -> None:
    with figure(path, title, rows=2, height=6) as (sensitivity, accuracy):
        draw_meta_d(sensitivity, windows)
        for number, (_, rows) in enumerate(windows.groupby("expert", sort=False)):
            accuracy.plot(rows["after_trials"], rows["accuracy"], dashes(number))
        accuracy.set(xlabel="Trials seen", ylabel="Accuracy in the window")


def draw_meta_d(axes: Any, windows: pd.DataFrame) -> None:
    n_experts = windows["expert"].nunique()
    alpha = min(0.15, 0.6 / n_experts)
    for number, (expert, rows) in enumerate(windows.groupby("expert", sort=False)):
        seen = rows["after_trials"]
        (line,) = axes.step(seen, rows["meta_d"], dashes(number), where="post", label=expert)
        band = {"step": "post", "alpha": alpha, "color": line.get_color(), "linewidth": 0}
        axes.fill_between(seen, rows["meta_d_lower"], rows["meta_d_upper"], **band)
    axes.set_ylabel("meta-d′, 90% interval")
    if n_experts <= _MOST_IN_LEGEND:
        legend_beside(axes)
