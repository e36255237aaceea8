"""meta-d′ over time."""

from pathlib import Path
from typing import Any

import pandas as pd

from metasense.report.canvas import figure, legend_beside


def plot_windows(windows: pd.DataFrame, title: str, path: Path) -> None:
    with figure(path, title, rows=2, height=6) as (sensitivity, accuracy):
        draw_meta_d(sensitivity, windows)
        for _, rows in windows.groupby("expert", sort=False):
            accuracy.plot(rows["after_trials"], rows["accuracy"])
        accuracy.set(xlabel="Trials seen", ylabel="Accuracy in the window")


def draw_meta_d(axes: Any, windows: pd.DataFrame) -> None:
    for expert, rows in windows.groupby("expert", sort=False):
        seen = rows["after_trials"]
        (line,) = axes.step(seen, rows["meta_d"], where="post", label=expert)
        band = {"step": "post", "alpha": 0.15, "color": line.get_color(), "linewidth": 0}
        axes.fill_between(seen, rows["lower"], rows["upper"], **band)
    axes.set_ylabel("meta-d′, 90% interval")
    legend_beside(axes)
