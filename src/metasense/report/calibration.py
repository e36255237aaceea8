"""Tables and reliability diagrams of base and tuned language models."""

from pathlib import Path

import pandas as pd

from metasense.calibration.comparison import BASELINE
from metasense.report import markdown, published
from metasense.report.canvas import figure, legend_beside

LEGEND = (
    "Held-out questions, with 95% intervals. A system is the base or tuned model, and where its "
    "confidence comes from: the softmax over choices, that softmax Platt-scaled on the validation "
    "questions, the validation accuracy as a constant, or the confidence head."
)
_TITLES = {"accuracy": "Accuracy", "brier": "Brier", "ece": "ECE", "nll": "NLL", "auroc": "AUROC"}


def comparison_document(comparison: pd.DataFrame) -> str:
    blocks = ["# Calibration", LEGEND]
    for (model, domain), rows in comparison.groupby(["model", "domain"], sort=False):
        heading = f"## {model}, {domain} ({rows['n_questions'].iloc[0]} questions)"
        blocks += [heading, systems_table(rows)]
    return markdown.document(*blocks, *published.calibration_paper())


def systems_table(of_domain: pd.DataFrame, *, brief: bool = False) -> str:
    """`brief` keeps only the interval that decides the comparison, to fit a terminal."""
    lines = []
    for system, rows in of_domain.groupby("system", sort=False):
        line = {"System": system}
        for row in rows.itertuples():
            full = markdown.with_interval(row.value, row.lower, row.upper, ".3f")
            line[_TITLES[row.metric]] = full.split()[0] if brief else full
        brier = rows.set_index("metric").loc["brier"]
        difference, lower, upper = brier[["difference", "difference_lower", "difference_upper"]]
        line[f"Brier − {BASELINE}'s"] = (
            "" if system == BASELINE else markdown.with_interval(difference, lower, upper, "+.3f")
        )
        lines.append(line)
    return markdown.table(lines)


def plot_reliability(bins_of_system: dict[str, pd.DataFrame], title: str, path: Path) -> None:
    with figure(path, title, height=6) as (axes,):
        axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
        for system, bins in bins_of_system.items():
            (line,) = axes.plot(bins["confidence"], bins["accuracy"], label=system, linewidth=1)
            area = 600 * bins["count"] / bins["count"].sum()
            axes.scatter(bins["confidence"], bins["accuracy"], area, color=line.get_color())
        axes.set(xlabel="Confidence (a dot's area is its share of answers)", ylabel="Accuracy")
        legend_beside(axes)
