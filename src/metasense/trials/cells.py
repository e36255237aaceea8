"""From cells as people type them to numbers, truth values and labels."""

import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "."}
MISSING |= {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}  # Excel's errors
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "correct", "right"], 1.0) | dict.fromkeys(
    ["false", "f", "no", "n", "incorrect", "wrong"], 0.0
)
_FULL_WIDTH = re.compile("[\uff01-\uff5e]")
_NUMBER = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(%?)")


def is_missing(cell: object) -> bool:
    return str(cell).strip().casefold() in MISSING


def number(cell: object) -> float:
    """NaN where the cell holds no finite number."""
    text = unicodedata.normalize("NFKC", str(cell)) if _FULL_WIDTH.search(str(cell)) else str(cell)
    text = text.strip().casefold().replace("−", "-").replace(",", ".")
    if not (match := _NUMBER.fullmatch(text)):
        return np.nan
    value = float(match[1]) / (100 if match[2] else 1)
    return value if np.isfinite(value) else np.nan


def truth(cell: object) -> float:
    value = _TRUTH.get(str(cell).strip().casefold(), number(cell))
    return value if value in (0, 1) else np.nan


def name(cell: object) -> str:
    """As written, since subject 01 need not be subject 1."""
    whole = isinstance(cell, float) and cell.is_integer()
    text = f"{cell:.0f}" if whole else str(cell)
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def label(cell: object) -> str:
    """One spelling for 1, 1.0 and +1, and for Left and left."""
    return name(cell).casefold() if np.isnan(value := number(cell)) else f"{value + 0:.15g}"


def convert(column: pd.Series, of_cell: Callable[[object], object]) -> pd.Series:
    """Converts each distinct value once."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    return pd.Series([of_cell(cell) for cell in distinct]).take(codes).set_axis(column.index)


def in_order(labels: Iterable[str]) -> list[str]:
    """Numbers by size, then words."""
    return sorted(labels, key=lambda text: (np.nan_to_num(number(text), nan=np.inf), text))
