"""The steps of decoding, in their order."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.decoding import checks
from metasense.trials.decoding.arbiter_log import read_selected, warn_of_picked_items
from metasense.trials.decoding.choices import read_choices
from metasense.trials.decoding.conditions import check_conditions
from metasense.trials.decoding.confidence import Confidences, read_confidences
from metasense.trials.decoding.context import Decoding
from metasense.trials.decoding.costs import read_costs
from metasense.trials.decoding.graded import split_stimuli
from metasense.trials.decoding.items import explain_one_expert, read_items, warn_of_shared_names
from metasense.trials.decoding.missing_codes import without_named_codes
from metasense.trials.decoding.order import sorted_by
from metasense.trials.decoding.outcomes import outcomes, read_grades
from metasense.trials.decoding.probabilities import read_probabilities
from metasense.trials.decoding.quality import read_quality
from metasense.trials.decoding.score import read_score
from metasense.trials.options import Reading
from metasense.trials.raw import RawTable
from metasense.trials.table import Trials

_ONLY_EXPERT = "all"


def decode(
    raw: RawTable,
    named_roles: set[str],
    by: Sequence[str],
    reading: Reading,
) -> Trials:
    """`named_roles` are those whose columns the user named. `read_trials` explains the rest."""
    classes = reading.get("classes", ())
    table = _with_experts(raw, named_roles | ({"classes"} if len(classes) else set()))
    table.raw = without_named_codes(table, reading.get("missing") or ())
    _take_prediction_as_probability(table)
    choices = read_choices(table, _class_names(classes) or raw.classes, read_probabilities(table))
    if (split := reading.get("stimulus_split")) is not None:
        choices = split_stimuli(table, choices, split)
    grades, choices = read_grades(table, choices)
    confidences = read_confidences(table, choices, grades, reading.get("scale"))
    correct = outcomes(table, grades, confidences.choices, rated=~np.isnan(confidences.values))
    if split is not None:
        correct = np.where(choices.label.codes < 0, np.nan, correct)
    correct, quality = read_quality(table, correct)
    score = read_score(table, confidences.values, correct)
    frame = _frame(table, confidences, score, correct, read_items(table, by))
    if quality is not None:
        frame["quality"] = quality
    if (selected := read_selected(table, frame)) is not None:
        frame["selected"] = selected
        warn_of_picked_items(table, frame)
    checks.check_names(table, by)
    if {"expert", "stimulus"} <= table.roles.keys():
        warn_of_shared_names(table, by)

    # An item's repeated answers are alike, and would make a chance pattern look clear.
    sample = frame.iloc[table.sample].reset_index(drop=True)
    if "item" in sample:
        sample = sample[~sample.duplicated(["expert", "item"]) | sample["item"].isna()]
    other_scale = _check(table, frame, sample, confidences)
    in_time_order = _is_in_time_order(table, sample, reading)
    n_unnamed = len(raw.frame) - len(frame)
    return Trials(
        title=raw.title,
        frame=frame,
        scale=confidences.scale,
        is_probability=confidences.is_probability,
        has_score=score is not None,
        classes=tuple(confidences.choices.classes),
        probabilities=confidences.choices.probabilities,
        roles=table.roles,
        notes=tuple(table.notes),
        dropped={"no expert": n_unnamed} if n_unnamed else {},
        in_time_order=in_time_order,
        other_scale=other_scale,
        _raw=table.raw,
    )


def _with_experts(raw: RawTable, named: set[str]) -> Decoding:
    """Rows that name no expert are left out."""
    roles, notes = dict(raw.roles), list(raw.notes)
    if not (column := roles.get("expert")):
        expert = pd.Categorical.from_codes(np.zeros(len(raw.frame), dtype=np.int8), [_ONLY_EXPERT])
        table = Decoding(raw, named, expert, roles, notes)
        explain_one_expert(table)
        return table
    expert = raw.categories(column)
    unnamed = expert.codes < 0
    if unnamed.all():
        raise MetasenseError(f"{raw.title}: {column} is empty in every row.")
    blanks = [name for name in expert.categories if name.casefold() in ("na", "nan", "null")]
    is_blank = unnamed | expert.isin(blanks)
    if len(expert.categories) > 2 and is_blank.mean() > 0.5:
        raise MetasenseError(
            f"{raw.title}: {column} is empty in most rows, first in {raw.place_of_first(is_blank)}."
            " If it stands on the first row of each block alone, fill it in down the block."
        )
    if not unnamed.any():
        return Decoding(raw, named, expert, roles, notes)
    table = Decoding(raw.keeping(~unnamed), named, expert[~unnamed], roles, notes)
    table.warn(
        f"Left out {unnamed.sum():,} of {len(unnamed):,} rows with an empty cell for {column}, "
        f"first in {raw.place_of_first(unnamed)}."
    )
    return table


def _take_prediction_as_probability(table: Decoding) -> None:
    """Keras and XGBoost give P(class 1) as their prediction."""
    roles = table.roles
    if (
        not {"label", "prediction"} <= roles.keys()
        or {"confidence", "probabilities"} & roles.keys()
    ):
        return
    rows = table.raw.frame.iloc[table.sample]
    said = rows[roles["prediction"]].astype("str").dropna().unique()
    values = np.array([cells.number(cell) for cell in said if not cells.is_missing(cell)])
    is_binary = (
        rows[roles["label"]].astype("str").map(cells.label, na_action="ignore").nunique() == 2
    )
    if is_binary and len(values) > 2 and ((values >= 0) & (values <= 1)).all():
        roles["confidence"] = roles.pop("prediction")


def _class_names(classes: Sequence[str | int]) -> list[str]:
    if isinstance(classes, str | set):
        raise MetasenseError(f"classes must be a list, not {classes!r}.")
    names = [cells.name(name) for name in classes]
    if len(set(names)) < len(names):
        raise MetasenseError(f"classes has {max(names, key=names.count)} twice.")
    return names


def _frame(
    table: Decoding,
    confidences: Confidences,
    score: np.ndarray | None,
    correct: np.ndarray,
    items: pd.Categorical | None,
) -> pd.DataFrame:
    choices = confidences.choices
    columns = {
        "expert": table.expert,
        "item": items,
        "confidence": confidences.values,
        "score": confidences.ranking if score is None else score,
        "correct": correct,
        "label": choices.label if choices.has_labels else None,
        "prediction": choices.prediction if choices.has_predictions else None,
        "cost": read_costs(table),
        "input": table.raw.frame[table.roles["input"]].array if "input" in table.roles else None,
    }
    present = {name: values for name, values in columns.items() if values is not None}
    return pd.DataFrame(present, index=table.raw.frame.index, copy=False)


def _check(
    table: Decoding, frame: pd.DataFrame, sample: pd.DataFrame, confidences: Confidences
) -> tuple[str, ...]:
    """Warn of what looks wrong, and give the experts who use another scale."""
    checks.warn_of_gaps(table, frame, has_confidence=confidences.scale is not None)
    checks.check_pairing(table, sample)
    checks.check_answer_key(table, frame)
    checks.check_chance(table, sample)
    if confidences.scale is None or table.raw.scale is not None:
        return ()
    checks.check_direction(table, sample, confidences.scale)
    is_lab_file = "stimulus" in table.roles or confidences.scale == "rating"
    check_conditions(table, frame, is_lab_file=is_lab_file)
    if confidences.scale == "probability" and "confidence" in table.roles:
        checks.check_one_sided(table, sample)
    if confidences.is_probability and "confidence" in table.roles:
        checks.check_named_outcome(table, sample)
    return checks.experts_on_another_scale(table, frame) if confidences.scale == "rating" else ()


def _is_in_time_order(table: Decoding, sample: pd.DataFrame, reading: Reading) -> bool:
    if reading.get("keep_order") or reading.get("order_by") or reading.get("shuffle"):
        return True
    if not table.raw.in_order:
        table.warn("The trials were made from counts, so they have no order in time.", "order")
        return False
    if (name := sorted_by(sample)) is None:
        return True
    stand_in = {"label": "stimulus", "prediction": "response"}.get(name, name)
    column = (
        table.roles.get(name) or table.roles.get(stand_in) or name.replace("correct", "outcome")
    )
    table.warn(
        f"The rows are sorted by {column}, so their order is not read as time, and what needs an "
        "order takes a random one. Name a column of times with --order-by, or accept that with "
        "--shuffle. If this is the true order, add --keep-order.",
        "order",
    )
    return False
