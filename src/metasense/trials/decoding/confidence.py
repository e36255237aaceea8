"""Decide what the confidence column holds, and turn it into how sure each answer was."""

import re
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from metasense.arrays import Bools, Floats
from metasense.errors import MetasenseError
from metasense.trials.decoding import two_sided
from metasense.trials.decoding.choices import Choices
from metasense.trials.decoding.context import Decoding, some_of
from metasense.trials.decoding.missing_codes import confidence_numbers, without_codes
from metasense.trials.options import PROBABILITY_SLACK, Scale
from metasense.trials.roles import column_key

# Below this, a rating's top is more likely that of a Likert scale than a percentage.
_LEAST_TOP_PERCENT = 21
_MOST_ROUNDED_LEVELS = 101
_OF_A_CLASS = re.compile(r"y(pred|hat)?(prob|score)\w*|y(pred|hat)|p(rob\w*)?(1|pos\w*)?|pred\w*")
_OF_DOUBT = re.compile(r"uncertain|entropy|perplexity|^nll$")
_STRONG_DEPENDENCE, _WEAK_DEPENDENCE = 0.9, 0.7


@dataclass(frozen=True)
class Confidences:
    values: Floats  # higher is surer, and NaN is none
    ranking: Floats  # in the same order, with fewer ties where the file has fewer
    scale: Scale | None
    choices: Choices  # with predictions, where only the confidence column tells them

    @property
    def is_probability(self) -> bool:
        return self.scale in ("probability", "percent", "logprob", "positive-class")


def read_confidences(
    table: Decoding,
    choices: Choices,
    grades: Floats | None,
    given: Scale | None,
) -> Confidences:
    """`grades` are the outcomes that the file states, and `given` is the user's scale."""
    if not (column := table.roles.get("confidence")):
        return _of_probabilities(table, choices)
    values = confidence_numbers(table, column)
    values = _without_timeouts(table, values, choices)
    if np.isnan(values).all():
        return Confidences(values, values, None, choices)
    stated = given or cast(Scale | None, table.raw.scale)
    if table.raw.scale is None:
        answered = _answered(choices, grades)
        values = without_codes(
            table, values, answered, given, is_lab_file="stimulus" in table.roles
        )
    unit = not _outside(values, 0, 1).any()
    sides = two_sided.find_sides(table, values, choices, grades, unit=unit)
    scale = stated or _inferred(table, values, choices, grades, sides, unit=unit)
    if scale in ("positive-class", "signed") and choices.label_role == "label":
        two_sided.require_one_scale(table, values)
    if scale == "positive-class" and _could_be_percent(values):
        table.note(f"{column} is in percent.")
        values = values / 100
        sides = two_sided.find_sides(table, values, choices, grades, unit=True)
    if sides and table.raw.scale is None:
        _check_sides(table, scale, sides)

    ranking = None
    if scale == "percent":
        values = _from_percent(table, values)
    elif scale == "logprob":
        _require_range(table, values, scale, -np.inf, 0)
        ranking, values = values, np.exp(values)
    elif scale == "reversed":
        values = 0 - values
    elif scale == "signed":
        values, choices, middle = two_sided.from_signed(table, values, choices, sides)
        text = (
            f"{column} is read as one scale from surely one response to surely the other "
            f"(--scale signed), so the confidence is its distance from {middle:g}."
        )
        table.note(text) if given else table.warn(text)
    elif scale != "rating":
        _require_range(table, values, scale, 0, 1)
        if scale == "positive-class":
            values, choices = two_sided.from_positive_class(table, values, choices, sides)
    is_probability = scale not in ("rating", "reversed", "signed")
    values = _without_noise(table, values.clip(0, 1) if is_probability else values, is_probability)
    return Confidences(values, values if ranking is None else ranking, scale, choices)


def _of_probabilities(table: Decoding, choices: Choices) -> Confidences:
    if choices.probabilities is None:
        table.note("There is no confidence column, so only accuracy can be measured.")
        unknown = np.full(len(table), np.nan)
        return Confidences(unknown, unknown, None, choices)
    table.note("The confidence is the probability of the predicted class.")
    values = choices.probabilities[np.arange(len(table)), choices.prediction.codes].clip(0, 1)
    return Confidences(values, values, "probability", choices)


def _without_timeouts(table: Decoding, values: Floats, choices: Choices) -> Floats:
    """A rating after no response is of nothing, and as a sure error it would flatter the rest."""
    column = table.raw.roles.get("response")
    if not column or "prediction" in table.roles:
        return values
    if "response" in table.roles:
        unanswered = choices.prediction.codes < 0
    else:
        unanswered = table.raw.missing(column).to_numpy()
    if unanswered.all() or not unanswered.any():
        return values
    return np.where(unanswered, np.nan, values)


def _answered(choices: Choices, grades: Floats | None) -> Bools:
    """The rows that have an answer to be sure of. A timeout has none."""
    if choices.label_role == "stimulus" and choices.has_predictions:
        return choices.predicts_a_label()
    if grades is not None:
        return ~np.isnan(grades)
    return choices.prediction.codes >= 0 if choices.has_predictions else choices.label.codes >= 0


def _inferred(
    table: Decoding,
    values: Floats,
    choices: Choices,
    grades: Floats | None,
    sides: two_sided.Sides | None,
    *,
    unit: bool,
) -> Scale:
    column = table.roles["confidence"]
    name, least, most = column_key(column), np.nanmin(values), np.nanmax(values)
    only_labels = (
        grades is None and not choices.has_predictions and choices.two_labels() is not None
    )
    is_of_a_class = _OF_A_CLASS.fullmatch(name)
    could_be_percent = _could_be_percent(values)
    is_evidence = only_labels and is_of_a_class and (unit or least < 0 < most)
    if is_evidence or (sides and sides.is_split):
        return "positive-class" if unit or (is_of_a_class and could_be_percent) else "signed"
    if _OF_DOUBT.search(name):
        table.warn(
            f"By its name, a higher {column} is less sure, so it is read with --scale reversed."
        )
        return "reversed"
    if "logp" in name and most <= PROBABILITY_SLACK:
        table.note(f"{column} is read as the logarithm of a probability (--scale logprob).")
        return "logprob"
    if unit:
        is_binary = least == 0 and most == 1 and not ((values > 0) & (values < 1)).any()
        if not is_binary:
            return "probability"
        table.note(
            f"{column} is only ever 0 or 1, so it counts as a low or a high rating. If those are "
            "probabilities, add --scale probability."
        )
        return "rating"
    if could_be_percent and re.search("percent|pct|%", name):
        table.note(f"{column} is read as a percentage (--scale percent).")
        return "percent"
    _explain_ratings(table, values, could_be_percent=could_be_percent)
    return "rating"


def _could_be_percent(values: Floats) -> bool:
    return bool(np.nanmin(values) >= 0 and _LEAST_TOP_PERCENT <= np.nanmax(values) <= 100)


def _explain_ratings(table: Decoding, values: Floats, *, could_be_percent: bool) -> None:
    column, least, most = table.roles["confidence"], np.nanmin(values), np.nanmax(values)
    text = (
        f"{column} runs from {least:g} to {most:g}, outside 0 to 1, so it counts as a rating, "
        "which has no Brier score or ECE."
    )
    outside = _outside(values, 0, 1)
    is_fraction = (values > 0) & (values < 1)
    tops = pd.Series(values).groupby(table.expert).max()
    if could_be_percent and not ((tops > 1 + PROBABILITY_SLACK) & (tops <= 10)).any():
        mixed = _are_fractions(table, values)
        if mixed.any():
            text += f" Some are fractions, first in {table.raw.place_of_first(mixed)}."
        table.warn(
            f"{text} If it is a percentage, add --scale percent.",
            "confidence",
            is_minor=not mixed.any(),
        )
    elif most <= PROBABILITY_SLACK and (values % 1 > 0).any():
        table.warn(f"{text} If it is the logarithm of a probability, add --scale logprob.")
    elif outside.sum() < 0.1 * is_fraction.sum():
        table.warn(
            f"{text} Only {outside.sum():,} rows are outside, first in "
            f"{table.raw.place_of_first(outside)}. Mend those, or name them with --missing.",
            "confidence",
        )
    elif (over := values > 100).any() and over.mean() < 0.05 and np.nanmedian(values) > 10:
        table.warn(
            f"{text} Only {over.sum():,} rows are over 100, first in "
            f"{table.raw.place_of_first(over)}. If the rest are percentages, mend those or name "
            "them with --missing.",
            "confidence",
        )
    else:
        table.note(text)


def _check_sides(table: Decoding, scale: Scale, sides: two_sided.Sides) -> None:
    """Warn where the scale and the way that confidence follows the response disagree."""
    column = table.roles["confidence"]
    if scale in ("signed", "positive-class"):
        if not sides.is_split and (sides.dependence or 1) < _WEAK_DEPENDENCE:
            raise table.error(
                f"{column} hardly depends on which class was chosen, so it is not on the scale "
                f"{scale}. Leave out --scale."
            )
    elif sides.is_split or (sides.dependence or 0) > _STRONG_DEPENDENCE:
        other = "positive-class" if scale in ("probability", "percent") else "signed"
        table.warn(
            f"{column} is nearly always higher for one answer than for the other. If it runs from "
            f"surely the one to surely the other, add --scale {other}.",
            "confidence",
        )


def _from_percent(table: Decoding, values: Floats) -> Floats:
    column = table.roles["confidence"]
    _require_range(table, values, "percent", 0, 100)
    cells = table.raw.frame[column]
    # A cell such as 87% has been read as 0.87.
    divided = np.zeros(len(values), dtype=bool)
    if not pd.api.types.is_numeric_dtype(cells):
        divided = cells.astype("str").str.contains("%", na=False).to_numpy()
    if 1 < np.nanmax(values) <= 10:
        table.warn(
            f"No {column} is over {np.nanmax(values):g}%. If those are the steps of a scale, leave "
            "out --scale percent, or turn them into percentages.",
            "confidence",
        )
    fractions = _are_fractions(table, np.where(divided, np.nan, values))
    if fractions.any():
        whose = some_of(list(table.expert[fractions].unique()))
        table.warn(
            f"{fractions.sum():,} values of {column}, of {whose}, lie from 0 to 1 and are taken as "
            f"probabilities already, first in {table.raw.place_of_first(fractions)}.",
            "confidence",
        )
    return np.where(divided | fractions, values, values / 100)


def _are_fractions(table: Decoding, values: Floats) -> Bools:
    """Values up to 1 among percentages, where an expert has far more than of 1 to 10."""
    counts = pd.DataFrame(
        {"below": (values > 0) & (values < 1), "above": (values > 1) & (values <= 10)}
    )
    counts = counts.groupby(table.expert).transform("sum")
    return (values <= 1) & (values > 0) & (counts["below"] > 3 * counts["above"]).to_numpy()


def _outside(values: Floats, least: float, most: float) -> Bools:
    return (values < least - PROBABILITY_SLACK) | (values > most + PROBABILITY_SLACK)


def _require_range(table: Decoding, values: Floats, scale: str, least: float, most: float) -> None:
    if (outside := _outside(values, least, most)).any():
        value = values[outside.argmax()]
        raise MetasenseError(
            f"{table.raw.place_of_first(outside)}: {table.roles['confidence']} is {value:g}, "
            f"outside {least:g} to {most:g}, where a {scale} lies. Choose another --scale, or, if "
            f"that is a code for no confidence, add --missing={value:g}."
        )


def _without_noise(table: Decoding, values: Floats, is_probability: bool) -> Floats:
    """Among a few levels, 0.7000000000000001 is 0.7. Probabilities near 0 and 1 stay apart."""
    if len(pd.unique(values[table.sample])) > 4 * _MOST_ROUNDED_LEVELS:
        return values
    levels = np.sort(pd.unique(values))
    levels = levels[~np.isnan(levels)]
    size = np.minimum(levels, 1 - levels) if is_probability else np.abs(levels)
    # This is the precision of float32, which some of the rows may have passed through.
    is_new = np.append(True, np.diff(levels) > 2e-7 * size[1:])
    if is_new.all() or is_new.sum() > _MOST_ROUNDED_LEVELS:
        return values
    merged = levels[is_new][is_new.cumsum() - 1]
    return np.append(merged, np.nan)[np.searchsorted(levels, values)]
