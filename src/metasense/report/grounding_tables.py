"""The tables of the `grounding` stage's results."""

import pandas as pd

from metasense.report import markdown
from metasense.report.page import Block, Section

_TITLES = {"auroc": "AUROC", "f1": "F1", "ece": "ECE", "brier": "Brier", "span_f1": "Span F1"}
_METHOD = (
    "Each is judged by a fit that never saw its source. F1 is for finding the unsupported "
    "responses, and span F1 their characters. Intervals are 95%, from resampling sources."
)
_WITHIN_TASKS = (
    "The head within each task, and its paired lead in AUROC over each baseline. For a new "
    "task, all systems learned from the other tasks alone."
)
_PUBLISHED = (
    "LettuceDetect's authors report an F1 of 0.79 for whole responses (arXiv:2502.17125). "
    "That is their figure, on RAGTruth's own test split, from an encoder that was fine-tuned on "
    "its whole training split. It was not run here."
)


def grounding_blocks(name: str, results: pd.DataFrame) -> list[str]:
    """As Markdown. `results` is the stage's `results.csv`."""
    return [
        f"## {_title(name, results)}",
        _METHOD,
        markdown.table(_system_rows(results)),
        _PUBLISHED,
        _WITHIN_TASKS,
        markdown.table(_task_rows(results)),
    ]


def grounding_section(name: str, results: pd.DataFrame) -> Section:
    """The same tables, for the HTML report."""
    blocks = [
        Block("The head and its baselines", _PUBLISHED, rows=_system_rows(results)),
        Block("Each task", _WITHIN_TASKS, rows=_task_rows(results)),
    ]
    return Section(_title(name, results), _METHOD, findings=[], blocks=blocks)


def _title(name: str, results: pd.DataFrame) -> str:
    return f"The head {name} on {results['n_responses'].max()} responses of RAGTruth"


def _system_rows(results: pd.DataFrame) -> list[dict[str, str]]:
    pooled = results[results["task"] == "all"]
    return [{"System": name} | _cells(own) for name, own in pooled.groupby("system", sort=False)]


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
