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
_ID_NAME = re.compile(r"(?i:(^|[\s_.-])(id|idx|uuid|index)|unnamed: \d+)$|[a-z]I[dD]$")
_MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 30  # more different numbers than this are a measurement
_FEWEST_WORDS, _FEWEST_CHARACTERS = 3, 10
log = logging.getLogger(__name__)


def label_column(frame: pd.DataFrame, path: Path) -> str:
    """One with a usual name, else the last one, else the first, if it holds a few classes."""
    keys = {column_key(name): name for name in frame}
    named = [keys[key] for key in _LABEL_NAMES if key in keys]
    last, first = frame.columns[-1], frame.columns[0]
    # A `target` that holds measurements is no reason to predict some other column.
    for name in named[:1] or [last, first]:
        if not is_nested(frame[name]) and holds_classes(labels_of(frame[name], path)):
            if not named:
                log.warning(
                    "No column of %s has a name like `label`, so %s is taken for the classes, by "
                    "its place. If that is wrong, start again with --label.",
                    *(path, name),
                )
            return name
    raise MetasenseError(
        f"{path} has no plain column of classes. Name one of {listed(frame)} with --label."
    )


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
            reasons[name] = "names the rows"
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
