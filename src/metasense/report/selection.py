"""The selection paper's checkpoint tables and learning-dynamics figures, with our numbers."""

from pathlib import Path

import pandas as pd

from metasense.report import markdown, published
from metasense.report.canvas import figure, legend_beside
from metasense.report.windows import draw_meta_d
from metasense.selection.replay import BANDITS, Replay

LEGEND = (
    "Accuracy in percent after the burn-in. Policies show their gain in points over the best "
    "single expert in hindsight, with a 95% interval."
)
_TITLES = {"linucb": "LinUCB", "lints": "LinTS", "highest_confidence": "Highest confidence"}
_SHARE_WINDOW = 50
_NOISY_START = 20


def checkpoint_document(stream: str, checkpoints: pd.DataFrame) -> str:
    blocks = [f"# Selection on {stream}", LEGEND]
    for checkpoint, rows in checkpoints.groupby("checkpoint"):
        blocks += [f"## {checkpoint} trials", pairs_table(rows)]
    return markdown.document(*blocks, *published.selection_paper())


def pairs_table(at_checkpoint: pd.DataFrame) -> str:
    lines = []
    for pair, rows in at_checkpoint.groupby("pair", sort=False):
        percent = rows.set_index("policy").select_dtypes("number") * 100
        oracle = percent.loc["oracle"]
        singles = oracle[["first_expert", "second_expert"]].dropna()
        lines.append(
            {
                "Pair": pair,
                "Each alone": ", ".join(f"{accuracy:.1f}" for accuracy in singles),
                "Best single": f"{oracle['best_single']:.1f}",
                **{title: _gain(percent.loc[policy]) for policy, title in _TITLES.items()},
                "Oracle": f"{oracle['accuracy']:.1f}",
            }
        )
    return markdown.table(lines)


def _gain(row: pd.Series) -> str:
    return markdown.with_interval(row["gain"], row["gain_lower"], row["gain_upper"], "+.1f")


def plot_learning_dynamics(replay: Replay, windows: pd.DataFrame, path: Path) -> None:
    title = f"Learning dynamics: {' and '.join(replay.experts)}"
    with figure(path, title, rows=3, height=9) as (accuracy, sensitivity, share):
        running = replay.running_accuracy()
        # The first few means swing from 0 to 1 and would flatten the rest.
        running = running.iloc[min(_NOISY_START, len(running) // 2) :]
        colours = {}
        for name, curve in running.items():
            style = "-" if name in BANDITS else ":" if name in replay.choices else "--"
            (line,) = accuracy.plot(curve, style, label=_TITLES.get(name, name))
            colours[name] = line.get_color()
        accuracy.set_ylabel("Accuracy since the burn-in")
        legend_beside(accuracy)

        by_expert = windows.set_index("expert")
        draw_meta_d(sensitivity, by_expert.loc[replay.experts].reset_index())

        for policy in BANDITS:
            chose_first = pd.Series((replay.choices[policy] == 0).mean(axis=0), replay.trials)
            recent = chose_first.rolling(_SHARE_WINDOW, min_periods=1).mean()
            share.plot(recent, color=colours[policy], label=_TITLES[policy])
        label = f"Share of the last {_SHARE_WINDOW} trials\ngiven to {replay.experts[0]}"
        share.set(xlabel="Trial", ylabel=label, ylim=(-0.02, 1.02))
        legend_beside(share)
