"""Grade answers by labels that came apart from them."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from metasense.errors import MetasenseError
from metasense.monitoring.records import NO_PREDICTION, ItemRecord
from metasense.trials import cells
from metasense.trials.reading import read_trials

# On fewer items than this, wrong answers can look like other codes.
_FEWEST_TO_TELL_CODES = 20
# With this many predictions for each distinct one, they are classes and no free text.
_PREDICTIONS_OF_A_CLASS = 5


def grade_by_labels(
    records: Sequence[ItemRecord], latest: Callable[[], Iterable[ItemRecord]]
) -> None:
    """Give a grade to each prediction that has a label and none yet.

    Args:
        records: The items that a delivery has added to.
        latest: Gives the stream's latest items, which show what codes the predictions have.

    Raises:
        MetasenseError: If the labels cannot be compared with the predictions. They are then
            forgotten, so that mended ones can follow.
    """
    due = [
        (record, name, answer.prediction, record.label)
        for record in records
        for name, answer in record.answers.items()
        if record.label is not None and answer.prediction is not None and name not in record.grades
    ]
    if not due:
        return
    rows = pd.DataFrame([row[1:] for row in due], columns=["expert", "prediction", "label"])
    try:
        grades = _grades(rows, len({id(row[0]) for row in due}), lambda: [*latest(), *records])
    except MetasenseError:
        for record, *_ in due:
            record.label = None
        raise
    for (record, name, *_), grade in zip(due, grades, strict=True):
        if not pd.isna(grade):
            record.grades[name] = float(grade)


def _grades(
    rows: pd.DataFrame, n_items: int, context: Callable[[], Iterable[ItemRecord]]
) -> pd.Series:
    """As if one file had held both, so that spellings match as they do in every command."""
    given = rows[rows["prediction"] != NO_PREDICTION]
    grades = pd.Series(0.0, rows.index)
    if given.empty:
        return grades
    try:
        grades[given.index] = read_trials(given, quiet=True).frame["correct"].to_numpy()
    except MetasenseError as error:
        labels = given["label"].map(cells.label)
        if n_items >= _FEWEST_TO_TELL_CODES or _are_other_codes(set(labels), context()):
            cause = str(error).removeprefix("The DataFrame: ")
            raise MetasenseError(cause) from error
        grades[given.index] = (labels == given["prediction"].map(cells.label)).astype(float)
    return grades


def _are_other_codes(labels: set[str], records: Iterable[ItemRecord]) -> bool:
    predictions = [a.prediction for r in records for a in r.answers.values() if a.prediction]
    distinct = set(map(cells.label, set(predictions)))
    are_classes = len(predictions) >= _PREDICTIONS_OF_A_CLASS * len(distinct)
    return are_classes and not labels & distinct
