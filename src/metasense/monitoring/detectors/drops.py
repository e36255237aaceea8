"""Notice from labels that an expert has become worse."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import Field

from metasense.arrays import Floats
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.detectors.detector import Detector, Event, Update
from metasense.monitoring.detectors.scans import (
    LONGEST_SPAN,
    SPANS,
    Change,
    changes_in_auroc,
    changes_in_mean,
)
from metasense.monitoring.detectors.series import Series, due_for_a_test

# A test from where the traffic shifted has one place to look at and seldom runs, so it can
# afford a `significance` this many times as large.
_LENIENCE_AT_SHIFT = 50
_SHORTEST_AFTER_SHIFT = 20


@dataclass(frozen=True)
class _Drop:
    change: Change
    p: float  # scaled, to be compared with `significance`
    since: int


class DropDetector(Detector):
    """Scans each expert's labelled answers, and looks closer at where the traffic shifted."""

    measure: ClassVar[str]
    title: ClassVar[str]
    spans: ClassVar[tuple[int, ...]]
    # The spans overlap, so together they err as often as this many separate tests.
    separate_tests: ClassVar[float]

    experts: dict[str, Series] = Field(default_factory=dict)

    @abstractmethod
    def columns(self, labels: Batch, expert: int) -> tuple[Floats, ...]:
        """What to keep of this expert's answers."""

    @abstractmethod
    def changes(self, columns: Sequence[Floats], spans: Sequence[int]) -> list[Change]:
        """The test of each span."""

    def learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        for k in np.flatnonzero(~np.isnan(labels.correct).all(axis=0)):
            series = self.experts.setdefault(labels.experts[k], Series())
            series.add(labels.position, *self.columns(labels, int(k)))

    def events(self, update: Update) -> list[Event]:
        events = []
        for name, series in due_for_a_test(self.experts):
            drop = min(self._drops(series, update.shifts), key=lambda drop: drop.p, default=None)
            if drop and drop.p < update.settings.significance:
                series.start_level(drop.since)
                events.append(self._event(name, drop, int(series.position[-1]) + 1, update))
        return events

    def _drops(self, series: Series, shifts: Sequence[int]) -> Iterator[_Drop]:
        for change in self.changes(series.columns, self.spans):
            since = int(series.position[-change.trials])
            yield _Drop(change, change.p_of_fall * self.separate_tests, since)
        # Labels may lag far behind, so the shift that matters is the last one before them.
        shifts = [shift for shift in shifts if shift <= series.position[-1]]
        if not shifts:
            return
        span = int((series.position >= shifts[-1]).sum())
        if _SHORTEST_AFTER_SHIFT <= span <= LONGEST_SPAN:
            level = series.position >= (shifts[-2] if len(shifts) > 1 else 0)
            for change in self.changes([column[level] for column in series.columns], [span]):
                yield _Drop(change, change.p_of_fall / _LENIENCE_AT_SHIFT, shifts[-1])

    def _event(self, name: str, drop: _Drop, last_item: int, update: Update) -> Event:
        """`last_item` is the latest with a label, which may be long before the update."""
        change = drop.change
        return update.event(
            f"expert.{self.measure}-dropped",
            f"The {self.title} of {name} fell from {change.before:.2f} to {change.after:.2f} "
            f"in the {change.trials} trials up to item {last_item}.",
            expert=name,
            p=change.p_of_fall,
            before=change.before,
            after=change.after,
            trials=change.trials,
            since_item=drop.since,
        )


class AccuracyDrop(DropDetector):
    """Raises `expert.accuracy-dropped`. An answer without a confidence counts."""

    measure = title = "accuracy"
    spans = SPANS
    separate_tests = 6

    def columns(self, labels: Batch, expert: int) -> tuple[Floats, ...]:
        return (labels.correct[:, expert],)

    def changes(self, columns: Sequence[Floats], spans: Sequence[int]) -> list[Change]:
        return changes_in_mean(columns[0], spans)


class SensitivityDrop(DropDetector):
    """Raises `expert.sensitivity-dropped`.

    Sensitivity is the type-2 AUROC. Unlike a fitted meta-d′, it is unbiased in a short span.
    """

    measure = "sensitivity"
    title = "sensitivity (type-2 AUROC)"
    spans = (100, 200, 400, 800)
    separate_tests = 2

    def columns(self, labels: Batch, expert: int) -> tuple[Floats, ...]:
        return labels.confidence[:, expert], labels.correct[:, expert]

    def changes(self, columns: Sequence[Floats], spans: Sequence[int]) -> list[Change]:
        return changes_in_auroc(columns[0], columns[1] >= 0.5, spans)
