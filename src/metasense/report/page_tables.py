"""The report's tables, as rows of text."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np
import pandas as pd

from metasense.errors import MetasenseError
from metasense.measures.groups import measure_groups
from metasense.measures.measure import Measure
from metasense.report.analysis import Analysis
from metasense.report.decision import Recommendation
from metasense.report.expert_results import ExpertResult
from metasense.report.findings import gain_points
from metasense.report.selection_results import POLICY_TITLES, SelectionResults
from metasense.report.tabular import printable
from metasense.report.wording import amount, number, signed
from metasense.trials.table import Trials

Row = dict[str, str]
MOST_CLASSES = 50
FEWEST_IN_A_CLASS = 5
_UNKNOWN = "–"
_ERRORS_SHOWN = 12
_LONGEST_CELL = 200  # characters
# The table of experts always has these.
_STANDING_MEASURES = ("accuracy", "meta_d", "auroc", "brier")


def expert_rows(analysis: Analysis, measures: Sequence[Measure]) -> list[Row]:
    """A row for each expert. A column that none of them has a value in is left out."""
    rows = [_expert_row(expert) for expert in analysis.experts]
    further = [measure for measure in measures if measure.name not in _STANDING_MEASURES]
    groups = [expert.group for expert in analysis.experts]
    measured = measure_groups(analysis.trials, groups, further) if further else pd.DataFrame()
    for measure in further:
        if measure.title in rows[0]:
            raise MetasenseError(f"The report has a column {measure.title}. Retitle the measure.")
        columns = [measure.name, f"{measure.name}_lower", f"{measure.name}_upper"]
        for row, (value, lower, upper) in zip(rows, measured[columns].to_numpy(), strict=True):
            row[measure.title] = signed(value, lower, upper, ".3f")
    asked_for = {measure.title for measure in further}
    shown = [
        title
        for title in rows[0]
        if title in asked_for or any(row[title] not in ("", _UNKNOWN) for row in rows)
    ]
    return [{title: row[title] for title in shown} for row in rows]


def policy_rows(selection: SelectionResults) -> list[Row]:
    return [
        {
            "Policy": POLICY_TITLES[policy],
            "Accuracy, %": f"{100 * accuracy:.1f}",
            f"Points over {selection.best}": gain_points(selection, policy),
        }
        for policy, accuracy in selection.table["accuracy"].items()
    ]


def threshold_rows(decision: Recommendation) -> list[Row]:
    if decision.thresholds is None or not decision.thresholds.tried:
        return []
    thresholds = decision.thresholds
    cells = [("always", "100.0", thresholds.error_of_all)]
    for threshold, rule in zip(thresholds.tried, decision.rules, strict=True):
        mark = " (advised)" if threshold is thresholds.advised else ""
        cells.append(
            (f"when {rule}{mark}", number(threshold.answered, ".1f", 100), threshold.error)
        )
    return [
        {
            "Accept the answer": rule,
            "Answered, %": answered,
            "Error among those, %": number(error, ".1f", 100),
        }
        for rule, answered, error in cells
    ]


def confident_error_rows(trials: Trials, experts: Sequence[ExpertResult]) -> list[Row]:
    """An equal number for each expert, the surest first, and each of its items once."""
    rows = []
    for expert in experts:
        group = expert.group
        errors = np.flatnonzero(~group.correct)
        surest_first = errors[np.argsort(-group.score[errors], kind="stable")]
        if group.items is not None:
            surest_first = surest_first[~pd.Index(group.items[surest_first]).duplicated()]
        for error in surest_first[: _ERRORS_SHOWN // len(experts)]:
            rows.append(_error_row(trials, expert, group.rows[error]))
    return rows


def class_rows(trials: Trials, experts: Sequence[ExpertResult]) -> list[Row]:
    """Each expert's accuracy on each label that comes often enough, the hardest first."""
    if "label" not in trials.frame:
        return []
    labels = trials.frame["label"]
    counted = [
        pd.Series(expert.group.outcomes)
        .groupby(labels.array[expert.group.outcome_rows], observed=True)
        .agg(["mean", "size"])
        for expert in experts
    ]
    accuracy, size = (
        pd.concat([counts[name] for counts in counted], axis=1, ignore_index=True)
        for name in ("mean", "size")
    )
    frequent = accuracy[size.max(axis=1) >= FEWEST_IN_A_CLASS]
    hardest_first = frequent.mean(axis=1).sort_values(kind="stable").index
    rows = []
    for label in hardest_first[:MOST_CLASSES]:
        row = {"Class": _cell(label)}
        for expert, share, n in zip(experts, accuracy.loc[label], size.loc[label], strict=True):
            row[f"{expert}, %"] = _UNKNOWN if np.isnan(n) else f"{100 * share:.1f} of {n:,.0f}"
        rows.append(row)
    return rows


def _expert_row(expert: ExpertResult) -> Row:
    n_graded, n_rated = len(expert.group.outcomes), len(expert.group.correct)
    gap, brier, m_ratio = expert.confidence_gap, expert.brier, expert.fit.m_ratio
    return {
        "Expert": expert.name,
        "Trials": f"{n_graded:,}",
        "Without a confidence": f"{n_graded - n_rated:,}" if n_rated < n_graded else "",
        "Accuracy, %": number(expert.accuracy, ".1f", 100),
        "meta-d′": number(expert.fit.meta_d),
        "Type-2 AUROC": number(expert.auroc),
        "M-ratio": signed(m_ratio, np.nan, np.nan, ".2f"),
        "Confidence − accuracy": number(gap, "+.1f", 100) if gap else _UNKNOWN,
        "Brier score": number(brier, ".3f") if brier else _UNKNOWN,
        "Cost": _UNKNOWN if expert.cost is None else amount(expert.cost),
        "Flags": " ".join(expert.fit.flags) if n_rated else "",
    }


def _error_row(trials: Trials, expert: ExpertResult, place: int) -> Row:
    trial = trials.frame.iloc[place]
    confidence = -trial["confidence"] if trials.scale == "reversed" else trial["confidence"]
    row = {
        "Expert": expert.name,
        "Confidence": f"{100 * confidence:.6g}%" if trials.is_probability else f"{confidence:g}",
    }
    if "item" not in trial:
        row["Row"] = PurePath(trials.place(place)).name
    for column in ("item", "input", "label", "prediction"):
        if column in trial:
            row[column.title()] = _cell(trial[column])
    return row


def _cell(value: object) -> str:
    text = _UNKNOWN if pd.isna(value) else printable(" ".join(str(value).split()))
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
