"""Guess which of a table's columns holds the classes, and which ones experts must not see."""

import logging
import re
from pathlib import Path

import pandas as pd

from metasense.datasets.table_file import is_nested, labels_of, listed, number_of, text_of
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.roles import column_key

_LABEL_NAMES = ("label", "labels", "truelabel", "target", "class", "y", "outcome", "category")
_OUTCOME_NAME = re.compile(
    r"(?i)label|target|outcome|churn|surviv|sentiment|diagnos|species|fraud|spam|intent"
)
_SPLIT_NAMES = {"train", "training", "test", "val", "valid", "validation", "dev"}
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|idx|uuid|index)|unnamed: \d+)$|[a-z]I[dD]$")
_MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 30  # more different numbers than this are a measurement
_FEWEST_WORDS, _FEWEST_CHARACTERS = 3, 10
log = logging.getLogger(__name__)


def label_column(frame: pd.DataFrame, path: Path) -> str:
    """One with a usual name. Failing that a guess, with a warning, if it holds a few classes."""
    keys = {column_key(name): name for name in frame}
    # Beside an x, a y is a coordinate.
    named = [keys[key] for key in _LABEL_NAMES if key in keys and (key != "y" or "x" not in keys)]
    if named:
        return named[0]
    possible = [
        name
        for name in frame
        if not is_nested(frame[name]) and holds_classes(labels_of(frame[name], path))
    ]
    outcomes = [name for name in possible if _OUTCOME_NAME.search(name)]
    guesses = outcomes + [name for name in (frame.columns[-1],) if name in possible]
    if len(possible) == 1 and not guesses and not _are_numbers(frame[possible[0]]):
        guesses = possible
    if not guesses:
        raise MetasenseError(
            f"{path} has no plain column of classes, and metasense does no regression. "
            f"Name one of {listed(possible or frame)} with --label."
        )
    if others := [name for name in possible if name != guesses[0]]:
        log.warning(
            "%s is taken for the classes of %s. If they are in %s, delete the project's folder "
            "and give --label.",
            *(guesses[0], path, listed(others).replace(", ", " or ")),
        )
    return guesses[0]


def _are_numbers(column: pd.Series) -> bool:
    return bool(cells.convert(column, number_of).notna().mean() > 0.5)


def id_column(frame: pd.DataFrame) -> str | None:
    """One that is named as ids are, and is different in every row."""
    for name in frame:
        if _ID_NAME.search(name) and not is_nested(frame[name]):
            ids = cells.convert(frame[name], text_of).dropna()
            if len(ids) and ids.is_unique:
                return name
    return None


def holds_classes(labels: pd.Series) -> bool:
    numbers = [number_of(label) for label in labels.dropna().unique()]
    n_classes = len(numbers)
    if None not in numbers and n_classes > _MOST_NUMBERED_CLASSES:
        # Many classes are numbered from 0 or 1, without a gap.
        counted = [set(range(start, start + n_classes)) for start in (0, 1)]
        if set(numbers) not in counted:
            return False
    return 2 <= n_classes <= min(_MOST_CLASSES, len(labels) / 4)


def unusable_columns(frame: pd.DataFrame, labels: pd.Series) -> dict[str, str]:
    """Those that experts must not see, each with the reason."""
    reasons = {}
    for name in frame:
        if is_nested(frame[name]):
            reasons[name] = "holds lists or objects"
            continue
        texts = cells.convert(frame[name], text_of)
        if _restates(texts, labels):
            reasons[name] = "gives the label away"
        elif _names_rows(name, texts):
            reasons[name] = "differs in every row, as an id does"
        elif (values := set(texts.dropna().astype(str).str.casefold())) and values <= _SPLIT_NAMES:
            reasons[name] = "names splits. The project draws its own"
    return reasons


def is_free_text(column: pd.Series) -> bool:
    """Sentences, and not the names of categories."""
    texts = column.dropna().astype(str)
    if texts.nunique() <= len(texts) / 10:
        return False
    is_wordy = texts.str.split().str.len().mean() >= _FEWEST_WORDS
    # Chinese, Japanese and Thai have no spaces.
    return bool(is_wordy or texts.str.count(r"[^\x00-\xff]").mean() >= _FEWEST_CHARACTERS)


def _restates(texts: pd.Series, labels: pd.Series) -> bool:
    """As a class's number does beside its name."""
    pairs = pd.DataFrame({"text": texts, "label": labels}).dropna()
    n_pairs = len(pairs.drop_duplicates())
    return n_pairs == pairs["text"].nunique() == pairs["label"].nunique() == labels.nunique()


def _names_rows(name: str, texts: pd.Series) -> bool:
    """In a file that is sorted by class, a row's number tells its class."""
    if _ID_NAME.search(name) and texts.nunique() > len(texts) / 2:
        return True
    if texts.nunique() < len(texts):
        return False
    numbers = cells.convert(texts, number_of).astype(float)
    if numbers.notna().all():
        return bool((numbers.diff().iloc[1:] == 1).mean() > 0.9)
    return not is_free_text(texts) and numbers.isna().all()
