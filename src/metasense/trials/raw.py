"""A user's trials as they were stored, and their cells as numbers and truth values."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from metasense.arrays import Bools
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.notes import Note
from metasense.trials.roles import column_key

# pandas 2 reads text and groups categories in other ways, and would give wrong counts in silence.
if pd.__version__.startswith(("1.", "2.")):
    raise MetasenseError(
        f"metasense needs pandas 3.1, and {pd.__version__} is loaded. In a notebook, restart "
        "the kernel after installing metasense. Elsewhere, run: pip install --upgrade pandas"
    )

# Tables that are read as one keep their row numbers, this far apart.
_PART = 10**10


@dataclass(frozen=True)
class RawTable:
    """The cells as they were stored, indexed by row number, and the column in each role."""

    title: str
    frame: pd.DataFrame
    roles: dict[str, str]
    classes: tuple[str, ...] = ()  # where the file names the entries of its probabilities
    files: tuple[str, ...] = ()  # of each part, where there are several
    scale: str | None = None  # of the confidence, where the format settles it
    notes: tuple[Note, ...] = ()
    in_order: bool = True  # false where the rows were made from counts, and have no order in time
    is_paired_by_row: bool = False  # true where only their places tell which rows are one item
    levels: tuple[float, ...] = ()  # every rating of the scale, where the file lists them
    derived: tuple[str, ...] = ()  # the columns that were computed, and are not the file's
    withheld: dict[str, str] = field(default_factory=dict)  # those that could not be, and why

    def place(self, row: int) -> str:
        part, number = divmod(int(row), _PART)
        return f"{self.files[part] if self.files else self.title}, row {number}"

    def column(self, name: str) -> str:
        """The file's own spelling of a column, or of a role."""
        found = [column for column in self.frame if column_key(column) == column_key(name)]
        if name in found and found.count(name) == 1:
            return name
        if len(found) > 1:
            raise MetasenseError(f"{self.title} has {len(found)} columns named {name}. Rename one.")
        if not found and (reason := self.withheld.get(column_key(name))):
            raise MetasenseError(f"{self.title}: {reason}")
        if not found and name not in self.roles:
            columns = ", ".join(self.frame.columns[:30])
            raise MetasenseError(f"{self.title} has no column {name}. It has {columns}.")
        return found[0] if found else self.roles[name]

    def convert(self, column: str, of_cell: Callable[[object], object]) -> pd.Series:
        try:
            return cells.convert(self.frame[column], of_cell)
        except (TypeError, pa.ArrowNotImplementedError) as error:
            raise MetasenseError(f"{self.title}: {column} must hold single values.") from error

    def categories(self, column: str) -> pd.Categorical:
        try:
            return cells.categories(self.frame[column])
        except (TypeError, pa.ArrowNotImplementedError) as error:
            raise MetasenseError(f"{self.title}: {column} must hold single values.") from error

    def place_of_first(self, marked: Bools) -> str:
        return self.place(self.frame.index[int(marked.argmax())])

    def missing(self, column: str) -> pd.Series:
        values = self.frame[column]
        if isinstance(values.dtype, pd.StringDtype):
            return values.isna() | values.str.strip().str.lower().isin(cells.MISSING)
        numeric = pd.api.types.is_numeric_dtype(values)
        return values.isna() if numeric else self.convert(column, cells.is_missing)

    def numbers(self, column: str) -> pd.Series:
        try:
            values = _floats(self.frame[column])
        except (TypeError, ValueError):
            values = self.convert(column, cells.number)
        return self._all_read(column, values, "a finite number")

    def with_gaps(self, column: str, read: Callable[["RawTable", str], pd.Series]) -> pd.Series:
        """`read` is `numbers` or `truths`. Its values as floats, with NaN for missing cells."""
        with suppress(MetasenseError):
            return read(self, column).astype(float)
        missing = self.missing(column)
        present = replace(self, frame=self.frame.loc[~missing, [column]])
        values = np.full(len(missing), np.nan)
        values[~missing] = read(present, column) if len(present.frame) else []
        return pd.Series(values, missing.index, copy=False)

    def truths(self, column: str) -> pd.Series:
        if self.frame[column].dtype == bool:
            return self.frame[column]
        return self._all_read(column, self.convert(column, cells.truth), "true or false") == 1

    def keeping(self, rows: pd.Series | Bools) -> "RawTable":
        return replace(self, frame=self.frame[rows])

    def _all_read(self, column: str, values: pd.Series, kind: str) -> pd.Series:
        if (unread := ~np.isfinite(values)).any():
            row = unread.idxmax()
            cell = str(self.frame.at[row, column])[:40]
            raise MetasenseError(f"{self.place(row)}: {column} is {cell!r}, not {kind}.")
        return values


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    shifted = (f.set_axis(f.index + n * _PART) for n, f in enumerate(frames))
    return pd.concat(shifted)


def _floats(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.StringDtype):
        # Arrow reads text without making a Python object of each cell.
        floats = pa.array(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return pd.Series(floats, values.index, copy=False)
    return values.astype(float)
