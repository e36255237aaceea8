"""Whether each answer was right."""

import numpy as np
import pandas as pd

from metasense.arrays import Bools, Floats, Indices
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.decoding.choices import Choices
from metasense.trials.decoding.context import Decoding, some_of
from metasense.trials.decoding.graded import split_from_grades, split_stimuli
from metasense.trials.decoding.score import take_score_as_grade
from metasense.trials.decoding.task import reason_not_to_compare
from metasense.trials.raw import RawTable

# With this share of the predictions among the labels, the answers are classes and no free text.
_LEAST_SHARE_OF_CLASSES = 0.8
_CLEARLY_HIGHER = 0.05


def read_grades(table: Decoding, choices: Choices) -> tuple[Floats | None, Choices]:
    """The outcomes that the file states, and the choices in a form that agrees with them."""
    take_score_as_grade(table, choices)
    grades = _stated(table, choices)
    if (reason := reason_not_to_compare(table, choices, grades)) is None:
        return grades, choices
    if grades is None:
        raise table.error(reason)
    truth, said = table.roles[choices.label_role], table.roles[choices.prediction_role]
    only_grades = (
        f"{said} cannot be compared with {truth}, so {table.roles['correct']} is the grade."
    )
    if choices.label_role == "label":
        table.note(only_grades)
        return grades, choices
    stimuli, keys = choices.two_labels(), choices.two_predictions()
    if stimuli is not None and keys is not None:
        table.note(only_grades)
        return grades, _implied_responses(choices, grades, stimuli, keys)
    split, is_a_level = split_from_grades(choices, grades) or (None, False)
    if split is not None and not is_a_level:
        return grades, split_stimuli(table, choices, split)
    if split is not None:
        flag = f"--stimulus-split {split:g}"
        reason = f"Trials with a {truth} of {split:g} have no right answer: add {flag}."
    if keys is None:
        table.note(only_grades)
    else:
        table.warn(f"{only_grades} That gives no M-ratio. {reason}")
    del table.roles[choices.prediction_role]
    return grades, choices.without_predictions()


def _implied_responses(choices: Choices, grades: Floats, two: Indices, keys: Indices) -> Choices:
    """Keys such as f and j, in the stimuli's codes. Any other response, or none, stays as it is."""
    label, said = choices.label.codes, choices.prediction.codes
    other = np.where(label == two[0], two[1], two[0])
    is_key = np.isin(said, keys)
    implied = np.select([(label < 0) | np.isnan(grades), grades == 1], [-1, label], other)
    # A slip that happens to have a stimulus's code is no choice of it.
    return choices.predicting(np.where(is_key, implied, np.where(np.isin(said, two), -1, said)))


def outcomes(table: Decoding, grades: Floats | None, choices: Choices, rated: Bools) -> Floats:
    """1, 0 or NaN for each row. `rated` marks those with a confidence."""
    if not (choices.has_labels and choices.has_predictions):
        return np.full(len(table), np.nan) if grades is None else grades
    label, prediction = choices.label.codes, choices.prediction.codes
    compared = np.where((label < 0) | (prediction < 0), np.nan, label == prediction)
    if grades is not None:
        return _reconciled(table, grades, compared, choices)
    if choices.label_role == "label":
        compared[_failed_to_answer(table, (label >= 0) & (prediction < 0), rated)] = 0
    _warn_of_strays(table, choices)
    return compared


def _stated(table: Decoding, choices: Choices) -> Floats | None:
    if not (column := table.roles.get("correct")):
        return None
    try:
        return table.raw.with_gaps(column, RawTable.truths).to_numpy()
    except MetasenseError as error:
        if "correct" in table.named or not _are_classes(choices):
            advice = (
                "For partial credit or other marks, add a column of 1 for a pass and 0 for a fail. "
                f"A replay also takes marks from 0 to 1, with --column quality={column}. "
                f"If it is a code for no grade, leave those rows out with --where '{column}!=CODE'."
                f" If the column holds the right answer, add --column label={column} --column "
                "prediction=NAME."
            )
            raise MetasenseError(f"{error} {advice}") from error
        table.warn(f"{error} So that column is not used.")
        del table.roles["correct"]
        return None


def _are_classes(choices: Choices) -> bool:
    answered = choices.prediction.codes >= 0
    if not (answered.any() and choices.has_labels):
        return False
    return choices.predicts_a_label()[answered].mean() >= _LEAST_SHARE_OF_CLASSES


def _reconciled(table: Decoding, grades: Floats, compared: Floats, choices: Choices) -> Floats:
    """A file may both state its outcomes and imply them."""
    if not _are_classes(choices):
        return grades  # a judge may well accept a free answer that is not the label
    is_choice = choices.predicts_a_label()
    differs = is_choice & (grades + compared == 1)
    by_comparing = _comparing_wins(table, grades, compared, choices)
    if differs.any():
        column = table.roles["correct"]
        truth = table.roles[choices.label_role]
        said = table.roles.get(choices.prediction_role, "the prediction")
        other = f"correct={column}" if by_comparing else f"{choices.label_role}={truth}"
        table.warn(
            f"{column} contradicts {truth} and {said} in {differs.sum():,} trials, first in "
            f"{table.raw.place_of_first(differs)}. "
            f"{'It was not used' if by_comparing else 'It was trusted'}; "
            f"--column {other} would reverse that.",
            "outcome",
        )
    if not by_comparing:
        return grades
    _warn_of_strays(table, choices)
    unknown = np.isnan(compared) | (~is_choice & ~np.isnan(grades))
    return np.where(unknown, grades, compared)


def _comparing_wins(table: Decoding, grades: Floats, compared: Floats, choices: Choices) -> bool:
    if "correct" in table.named:
        return False
    if choices.label_role in table.named:
        return True
    known = ~np.isnan(grades + compared)
    if not known.any():
        return bool(np.isnan(grades).all())
    lead = (grades - compared)[known].mean()
    if choices.label_role == "stimulus":
        # Responses that are keys, swapped for half the subjects, would put them at chance.
        return lead < _CLEARLY_HIGHER
    # `correct` may hold the correct answer, and not whether it was given.
    return lead != 0 and bool((grades == choices.as_numbers(choices.label))[known].all())


def _failed_to_answer(table: Decoding, blank: Bools, rated: Bools) -> Bools:
    """A model's empty prediction is wrong, unless it was evidently not asked, as in a cascade."""
    if not blank.any():
        return blank
    silent = pd.Series(blank & ~rated)
    mostly_silent = silent.groupby(table.expert, observed=True).transform("mean") > 0.5
    failed = blank & ~(silent & mostly_silent).to_numpy()
    if failed.any():
        column = table.roles.get("prediction") or "prediction"
        whose = some_of(list(table.expert[failed].unique()))
        table.warn(
            f"{failed.sum():,} rows of {whose} have a label and no {column}, first in "
            f"{table.raw.place_of_first(failed)}. They count as wrong. If those items were never "
            "put to the expert, remove their rows.",
            "outcome",
        )
    return failed


def _warn_of_strays(table: Decoding, choices: Choices) -> None:
    stray = (choices.prediction.codes >= 0) & (choices.label.codes >= 0)
    stray &= ~choices.predicts_a_label()
    if not stray.any() or choices.prediction_role not in table.roles:
        return
    said, truth = table.roles[choices.prediction_role], table.roles[choices.label_role]
    what = "neither stimulus" if choices.label_role == "stimulus" else f"no row's {truth}"
    grade = (
        f"are graded by {column}" if (column := table.roles.get("correct")) else "count as wrong"
    )
    table.warn(
        f"In {stray.sum():,} trials, {said} is {what} ({cells.tally(choices.prediction[stray])}), "
        f"first in {table.raw.place_of_first(stray)}. They {grade}.",
        "outcome",
        is_minor=stray.mean() < 0.01,
    )
