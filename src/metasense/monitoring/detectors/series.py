"""One expert's latest trials."""

from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel, Field

from metasense.arrays import Floats
from metasense.monitoring.batch import StoredFloats
from metasense.monitoring.detectors.scans import KEPT


class Series(BaseModel):
    """Rows of numbers, in the order of their items' positions, however late they came."""

    position: StoredFloats = Field(default_factory=lambda: np.empty(0))
    columns: list[StoredFloats] = []
    since: int = 0  # the position at which the present level began
    tested: bool = True

    def add(self, position: Floats, *columns: Floats) -> None:
        """Rows with an unknown value are left out, and so are those of an earlier level."""
        new = (position >= self.since) & ~np.isnan(columns).any(axis=0)
        if not new.any():
            return
        old = self.columns or [np.empty(0) for _ in columns]
        position = np.append(self.position, position[new])
        kept = np.argsort(position, kind="stable")[-KEPT:]
        self.position = position[kept]
        self.columns = [np.append(a, b[new])[kept] for a, b in zip(old, columns, strict=True)]
        self.tested = False

    def start_level(self, position: int) -> None:
        """Forget what came before this position, so that a change is reported once."""
        kept = self.position >= position
        self.since = position
        self.position = self.position[kept]
        self.columns = [column[kept] for column in self.columns]


def due_for_a_test(experts: Mapping[str, Series]) -> Iterator[tuple[str, Series]]:
    """Those with new rows, in the order of their names. Each counts as tested once it is given."""
    for name, series in sorted(experts.items()):
        if not series.tested:
            series.tested = True
            yield name, series
