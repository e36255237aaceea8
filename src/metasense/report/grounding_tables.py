"""The tables of the `grounding` stage's results."""

import pandas as pd

from metasense.report import markdown

_TITLES = {"auroc": "AUROC", "f1": "F1", "ece": "ECE", "brier": "Brier", "span_f1": "Span F1"}
_PUBLISHED = (
    "LettuceDetect's authors report an F1 of 0.79 for whole responses (arXiv:2502.17125). "
    "That is their figure, on RAGTruth's own test split, from an encoder that was fine-tuned on "
    "its whole training split. It was not run here."
)


def grounding_blocks(name: str, results: pd.DataFrame) -> list[str]:
    """`results` is the stage's `results.csv`."""
    pooled = results[results["task"] == "all"]
    rows = []
    for system, own in pooled.groupby("system", sort=False):
        rows.append({"System": system} | _cells(own))
    return [
        f"## The head {name} on {pooled['n_responses'].iloc[0]} responses of RAGTruth",
        "Each is judged by a fit that never saw its source. F1 is for finding the unsupported "
        "responses, and span F1 their characters. Intervals are 95%, from resampling sources.",
        markdown.table(rows),
        _PUBLISHED,
        "The head within each task, and its paired lead in AUROC over each baseline. For a new "
        "task, all systems learned from the other tasks alone.",
        markdown.table(_task_rows(results)),
    ]


def _cells(of_a_system: pd.DataFrame) -> dict[str, str]:
    cells = {}
    for row in of_a_system.itertuples():
        marks_no_spans = row.measure == "span_f1" and row.value == 0
        figure = markdown.with_interval(row.value, row.value_lower, row.value_upper, ".3f")
        cells[_TITLES[row.measure]] = "–" if marks_no_spans else figure
    return cells


def _task_rows(results: pd.DataFrame) -> list[dict[str, str]]:
    rows = []
    for (test, task), own in results.groupby(["test", "task"], sort=False):
        of_head = own[own["system"] == "head"].set_index("measure")["value"]
        row = {"Tested on": test, "Task": task}
        row |= {_TITLES[m]: f"{of_head[m]:.3f}" for m in ("auroc", "f1", "ece", "span_f1")}
        for other in own[(own["system"] != "head") & (own["measure"] == "auroc")].itertuples():
            lead = other.head_minus, other.head_minus_lower, other.head_minus_upper
            row[f"Over {other.system}"] = markdown.with_interval(*lead, "+.3f")
        rows.append(row)
    return rows
