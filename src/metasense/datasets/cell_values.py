"""The text, list or record that a cell of a user's file holds. A bad cell raises ValueError."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from metasense.trials import cells

# NumPy prints a list's texts with no commas, and Python would join them into one.
_GAP_BETWEEN_TEXTS = re.compile(r"(?<=['\"])\s+(?=['\"])")


def is_absent(cell: Any) -> bool:
    if isinstance(cell, Mapping | list | tuple | np.ndarray):
        return len(cell) == 0
    return not cell.strip() if isinstance(cell, str) else bool(pd.isna(cell))


def as_list(cell: Any) -> list[Any]:
    """In text, a list is written as JSON or as Python prints it."""
    if isinstance(cell, str) and cell.strip().startswith("["):
        for parse in (json.loads, _parse_python_list):
            try:
                return list(parse(cell.strip()))
            except (RecursionError, SyntaxError, ValueError):
                continue
    return list(cell) if isinstance(cell, list | tuple | np.ndarray) else [cell]


def _parse_python_list(text: str) -> Any:
    return ast.literal_eval(_GAP_BETWEEN_TEXTS.sub(",", text))


def as_record(cell: Any) -> Mapping[Any, Any] | None:
    """In text, a record is written like a list. None if the cell holds no record."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(RecursionError, SyntaxError, TypeError, ValueError):
                if isinstance(parsed := parse(cell.strip()), dict):
                    return parsed
    return cell if isinstance(cell, Mapping) else None


def as_json(value: object) -> object:
    """The `default` of `json.dumps`, for what Parquet puts in a cell, such as arrays and dates."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def cell_text(cell: Any) -> str:
    if isinstance(cell, dict | list | np.ndarray):
        raise ValueError("a list or an object stands where text belongs")
    return "" if pd.isna(cell) else cells.name(cell)
