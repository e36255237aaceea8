"""Tell a table's header from the titles above it, and its rows from repeats of it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials.cells import number
from metasense.trials.roles import column_key, owner_of

MOST_TITLE_LINES = 30


@dataclass(frozen=True)
class _Candidate:
    place: int
    n_known: int
    n_filled: int
    has_numbers: bool

    def outranks(self, above: "_Candidate") -> bool:
        """Whether the row above is only a title. If not, this one is data with a known word."""
        if self.has_numbers and not above.has_numbers and self.n_filled <= above.n_filled + 1:
            return False
        if self.n_known == above.n_known:
            return self.n_filled > above.n_filled and not self.has_numbers
        return self.n_known > above.n_known


@dataclass(frozen=True)
class Header:
    """It has a column with one of `names`, beside another.

    `other_names` do not make a row the header, but tell it from a title. With `grades_replies`,
    saved replies of OpenAI's API become trials. Without, they stay as they are.
    """

    names: Sequence[str]
    hint: str = ""
    other_names: Sequence[str] = ()
    grades_replies: bool = True

    def find(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The header's place among these rows."""
        best = None
        for place, row in enumerate(rows):
            candidate = self._candidate(place, row)
            if candidate and (best is None or candidate.outranks(best)):
                best = candidate
        return best.place if best else None

    def has_name(self, cell: str) -> bool:
        return column_key(cell) in map(column_key, self.names)

    def is_among(self, columns: Iterable[object]) -> bool:
        """Whether one of these columns has one of the names, alone or beside its owner's."""
        return any(self.has_name(name) or owner_of(name, self.names) for name in map(str, columns))

    def _candidate(self, place: int, row: Sequence[str]) -> _Candidate | None:
        filled = [cell for cell in row if column_key(cell)]
        if len(filled) < 2:
            return None
        numbers = {cell for cell in filled if not math.isnan(number(cell))}
        words = set(filled) - numbers
        keys = set(map(column_key, self.names))
        known = {word for word in words if column_key(word) in keys or owner_of(word, self.names)}
        if not known:
            return None
        other_keys = set(map(column_key, self.other_names))
        known |= {word for word in words if column_key(word) in other_keys}
        return _Candidate(place, len(known), len(filled), bool(numbers))

    def missing(self, title: object, start: str | None) -> MetasenseError:
        return MetasenseError(
            f"{title} has no header with a {self.names[0]} column; it starts with "
            f"{start[:80]!r}.{self.hint}"
            if start
            else f"{title} is empty."
        )


def under_header(cells: pd.DataFrame) -> pd.DataFrame:
    """The first row names the columns. Empty rows go, and the repeats that joined files have."""
    header, rows = cells.iloc[0], cells.iloc[1:]
    filled = differs = pd.Series(False, rows.index)
    # Column by column, or pandas would copy the header to every row.
    for place, name in header.items():
        filled = filled | (rows[place].str.strip() != "")
        differs = differs | (rows[place].str.lstrip("\ufeff") != name)
    kept = filled & differs
    return (rows if kept.all() else rows[kept]).set_axis(header.str.strip().tolist(), axis=1)
