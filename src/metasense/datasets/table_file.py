"""Read a user's table of labelled rows, whose columns may have any names."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.formats.files import read_table
from metasense.trials.formats.header import Header
from metasense.trials.roles import column_key

# "None" and "-" may well be a category or a class.
_NO_VALUE = cells.MISSING - {"none", "-"} | {"?"}
_WITH_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_CURRENCY = "$€£¥₹"
_UNIT = re.compile(r"(?<=\d) ([^\W\d]{1,4})$")
_TRUTHS = {"true": 1.0, "false": 0.0}
_SHARE_OF_NUMBERS = 0.95  # from here on, a column's other cells are slips
_MOST_NAMED = 20
log = logging.getLogger(__name__)


class _AnyHeader(Header):
    """The first row that is as wide as most rows are, and mostly filled."""

    def find(self, rows: Sequence[Sequence[str]]) -> int | None:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        for width, _ in widths.most_common(1):
            for place, row in enumerate(rows):
                n_filled = sum(bool(cell.strip()) for cell in row)
                if len(row) == width and n_filled > max(1, width // 2):
                    return place
        return None

    def has_name(self, cell: str) -> bool:
        return not cell.isdecimal()  # a number is a row's key

    def missing(self, title: object, start: str | None) -> MetasenseError:
        if not start:
            return super().missing(title, start)
        return MetasenseError(
            f"{title} has no table of two or more columns; it starts with {start[:80]!r}."
        )


def read_columns(path: Path) -> pd.DataFrame:
    """The cells, indexed by row as a spreadsheet counts them."""
    frame = read_table(path, _AnyHeader(["label"]))
    frame = frame.set_axis([cells.name(name) for name in frame], axis=1)
    if frame.empty:
        raise MetasenseError(f"{path} has no rows under its header.")
    if any(re.fullmatch(r"[+-]?\d*[.,]\d+", name) for name in frame):
        raise MetasenseError(f"{path} starts with numbers. Add a first row that names the columns.")
    named = frame.columns[frame.columns != ""]
    if named.has_duplicates:
        raise MetasenseError(f"{path} has two columns named {named[named.duplicated()][0]}.")
    # A column without a name holds the row numbers that pandas or R wrote, or nothing.
    return frame.loc[:, frame.columns != ""]


def column_named(name: str, frame: pd.DataFrame, path: Path) -> str:
    """Its name in the file, where case and spaces may differ."""
    alike = [column for column in frame if column_key(column) == column_key(name)]
    if name in frame or len(alike) == 1:
        return name if name in frame else alike[0]
    raise MetasenseError(f"{path} has no column {name}. It has {listed(frame)}.")


def listed(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(names[:_MOST_NAMED]) + (", …" if len(names) > _MOST_NAMED else "")


def is_nested(column: pd.Series) -> bool:
    nested = (bytes, dict, list, np.ndarray)
    return column.dtype == object and any(isinstance(cell, nested) for cell in column)


def text_of(cell: object) -> str | None:
    """None for an empty cell, and for the usual marks of a missing value."""
    text = "" if pd.isna(cell) else cells.name(cell)
    return None if text.casefold() in _NO_VALUE else text


def number_of(cell: object) -> float | None:
    """None where the cell holds no finite number. True is 1, and a currency or unit is dropped."""
    text = _UNIT.sub("", str(cell).strip()).strip(_CURRENCY + " ").casefold()
    if _WITH_THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    value = _TRUTHS.get(text, cells.number(text))
    return None if np.isnan(value) else value


def values_of(column: pd.Series, path: Path) -> pd.Series:
    """A column of numbers as floats, and any other as texts. A missing value is NaN."""
    if is_nested(column):
        raise MetasenseError(f"{path}: {column.name} holds lists or objects. Put it in `ignore`.")
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.astype(float)
        return numbers.where(np.isfinite(numbers))
    texts = cells.convert(column, text_of).astype(object)
    numbers = cells.convert(_with_decimal_points(texts), number_of).astype(float)
    filled = texts.notna() & ~cells.convert(texts, cells.is_missing)
    if numbers.count() < max(1, _SHARE_OF_NUMBERS * filled.sum()) or _mixes_units(texts):
        return texts
    if (slips := filled & numbers.isna()).any():
        log.warning(
            "%s: %d cells of %s hold no number and count as missing, first %r in row %d.",
            *(path, slips.sum(), column.name, texts[slips].iloc[0][:40], slips.idxmax()),
        )
    return numbers


def _mixes_units(texts: pd.Series) -> bool:
    """70 kg and 154 lb cannot be compared as numbers."""
    units: set[str] = set()
    for text in texts.dropna().unique():
        units.update(_UNIT.findall(text), (sign for sign in _CURRENCY if sign in text))
    return len(units) > 1


def _with_decimal_points(texts: pd.Series) -> pd.Series:
    """Beside 0,5 in its column, 1,250 is one and a quarter."""
    with_commas = [text for text in texts.dropna().unique() if re.fullmatch(r"-?\d+,\d+", text)]
    if all(map(_WITH_THOUSANDS.fullmatch, with_commas)):
        return texts
    return texts.str.replace(",", ".")


def labels_of(column: pd.Series, path: Path, kept: Sequence[str] = ()) -> pd.Series:
    """Each class in its commonest spelling, so that `Spam` and `spam` are one. NaN for none.

    Those in `kept`, such as NA, are classes and no marks of a missing value.
    """
    if is_nested(column):
        raise MetasenseError(f"{path}: {column.name} holds lists, and a row needs one class.")
    written = cells.convert(column, cells.name)
    is_class = cells.convert(column, text_of).notna() | (written.isin(kept) & column.notna())
    texts = written[is_class].astype(str)
    texts = texts.str.replace(r"^(-?\d+)[.,]0$", r"\1", regex=True)
    spelling: dict[str, str] = {}
    for text in texts.value_counts().index:
        spelling.setdefault(text.casefold(), text)
    return texts.map(lambda text: spelling[text.casefold()]).reindex(column.index)


def unlabelled_rows(column: pd.Series, labels: pd.Series, path: Path) -> str | None:
    """A warning of them, if there are any."""
    if not (lacking := labels.isna()).any():
        return None
    text = (
        f"Left out {lacking.sum():,} of {len(labels):,} rows of {path} without a class in "
        f"{column.name}, first row {lacking.idxmax()}."
    )
    if marks := [mark for mark in column[lacking].dropna().map(cells.name).unique() if mark]:
        text += f' If {marks[0]} is a class, give the stream `extra_classes: ["{marks[0]}"]`.'
    return text
