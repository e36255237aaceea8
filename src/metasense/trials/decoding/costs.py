"""What each call cost."""

import re

import numpy as np
import pandas as pd

from metasense.arrays import Floats
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.decoding.context import Decoding

_CURRENCY = "[$€£¥]"
_LIKE_A_COST = re.compile(r"(?i)(?<![a-z])(costs?|price|usd|dollars)(?![a-z])")
# With these signs, a comma before three digits separates thousands.
_THOUSANDS = re.compile(r"[$£¥]\s*[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def read_costs(table: Decoding) -> Floats | None:
    """NaN for an empty cell. None if the file has no usable column of costs."""
    if not (column := table.roles.get("cost")):
        _name_likely_column(table)
        return None
    try:
        return _amounts(table, column)
    except MetasenseError as error:
        if "cost" in table.named:
            raise
        table.warn(f"{error} So no costs are used.")
        del table.roles["cost"]
        return None


def _name_likely_column(table: Decoding) -> None:
    """It is not taken, since it may be a price for a million tokens, or part of the cost."""
    if column := next(filter(_LIKE_A_COST.search, table.other_columns()), None):
        table.note(f"{column} is not used. If it is each call's cost, add --column cost={column}.")


def _amounts(table: Decoding, column: str) -> Floats:
    try:
        return table.numbers(column)
    except MetasenseError:
        signs = table.raw.frame[column].astype("str").str.extract(f"({_CURRENCY})")[0]
        if not signs.count():
            raise
    if signs.nunique() > 1:
        raise table.error(f"{column} is in both {' and '.join(signs.dropna().unique()[:2])}.")
    amounts = table.raw.convert(column, _amount)
    unread = (amounts.isna() & ~table.raw.missing(column)).to_numpy()
    if unread.any():
        cell = str(table.raw.frame[column][unread].iloc[0])[:40]
        place = table.raw.place_of_first(unread)
        raise MetasenseError(f"{place}: {column} is {cell!r}, not an amount of money.")
    return amounts.to_numpy(float)


def _amount(cell: object) -> float:
    if pd.isna(cell):
        return np.nan
    text = str(cell).strip()
    if _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    return cells.number(re.sub(f"^{_CURRENCY}|{_CURRENCY}$", "", text))
