"""All the monitor's statistics behind one object: traffic and labels in, findings out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from metasense.monitoring.accuracy_estimates import AccuracyEstimate, AccuracyEstimator
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.detectors.detector import Detector, Event, Update
from metasense.monitoring.detectors.drops import AccuracyDrop, SensitivityDrop
from metasense.monitoring.detectors.risks import BudgetRisk, ErrorRisk
from metasense.monitoring.detectors.scans import SHORTEST_BEFORE
from metasense.monitoring.detectors.series import Series
from metasense.monitoring.detectors.shifts import AgreementShift, ConfidenceShift

_SHIFTS_KEPT = 20


@dataclass
class Findings:
    """What the updates within a batch found, in order.

    Attributes:
        events: Each has `kind`, `message` and `after_items`. The kinds are
            `expert.accuracy-dropped`, `expert.sensitivity-dropped` and
            `expert.confidence-shifted`, which have `expert` too, and `traffic.agreement-shifted`,
            `arbiter.error-at-risk` and `arbiter.budget-at-risk`.
        estimates: Each expert's accuracy, at each update of the traffic.
    """

    events: list[Event] = field(default_factory=list)
    estimates: list[AccuracyEstimate] = field(default_factory=list)


class Analysis(BaseModel):
    """The detectors and the estimator of one stream. It is saved as JSON, and stays bounded.

    Updates fall on fixed counts of items, so it does not matter how the stream is cut into
    batches. Experts may come and go.
    """

    items: int = 0
    late_items: int = 0
    shifts: list[int] = []
    confidence: ConfidenceShift = Field(default_factory=ConfidenceShift)
    agreement: AgreementShift = Field(default_factory=AgreementShift)
    accuracy: AccuracyDrop = Field(default_factory=AccuracyDrop)
    sensitivity: SensitivityDrop = Field(default_factory=SensitivityDrop)
    error: ErrorRisk = Field(default_factory=ErrorRisk)
    budget: BudgetRisk = Field(default_factory=BudgetRisk)
    estimator: AccuracyEstimator = Field(default_factory=AccuracyEstimator)

    @classmethod
    def from_histories(
        cls, histories: Mapping[str, Mapping[str, Any]], items: int, settings: AnalysisSettings
    ) -> "Analysis":
        """Go on from a ledger of format 1 or 2. What it has reported is not reported again.

        Args:
            histories: For each expert, its latest `score` and `correct`, its count of `trials`,
                and in `since` the trial at which each measure's present level began.
            items: How many the stream has had.
            settings: Those of this run.
        """
        analysis = cls(items=items)
        longest = max((len(history["correct"]) for history in histories.values()), default=0)
        score, correct = np.full((2, longest, len(histories)), np.nan)
        for k, (name, history) in enumerate(histories.items()):
            # The ledger has no positions, so each history is taken to end at the last item.
            rows = slice(longest - len(history["correct"]), None)
            score[rows, k] = np.array(history["score"], dtype=float)
            correct[rows, k] = history["correct"]
            since = {
                measure: items - history["trials"] + trial
                for measure, trial in history.get("since", {}).items()
            }
            for drops in (analysis.accuracy, analysis.sensitivity):
                drops.experts[name] = Series(since=since.get(drops.measure, 0))
            analysis.confidence.experts[name] = Series(since=max(since.values(), default=0))
        position = np.arange(items - longest, items)
        batch = Batch.of(list(histories), position, confidence=score, correct=correct)
        analysis._observe(batch, settings)
        analysis._learn(batch, settings)
        return analysis

    def add_traffic(self, traffic: Batch, settings: AnalysisSettings) -> Findings:
        """Take new items, with whatever outcomes came with them.

        Args:
            traffic: Items that were never added before. Their positions count on from `items`.
            settings: Those of this run.
        """
        if not np.array_equal(traffic.position, self.items + np.arange(len(traffic))):
            raise ValueError(f"The positions of new traffic must count on from {self.items}.")
        findings = Findings()
        for part in _cut_at_updates(traffic, self.items, settings.update_every):
            self._observe(part, settings)
            self._learn(part, settings)
            self.items += len(part)
            if self.items % settings.update_every == 0:
                findings.events += self._events(settings)
                findings.estimates += self.estimates(settings)
        return findings

    def add_labels(self, labels: Batch, settings: AnalysisSettings) -> Findings:
        """Take outcomes that came after their traffic. Tests run every `update_every` of them.

        The findings have no estimates. Call `estimates` for the window as it now stands.

        Args:
            labels: Earlier items as `add_traffic` had them: the same positions, every expert's
                confidence and prediction, and the decision. `correct` holds only the outcomes
                that were not added before. Give them in the order of their positions, since a
                file that lists its errors first would look like a drop.
            settings: Those of this run.
        """
        if (labels.position >= self.items).any():
            raise ValueError("A label's item must be added as traffic first.")
        findings = Findings()
        for part in _cut_at_updates(labels, self.late_items, settings.update_every):
            self._learn(part, settings)
            self.late_items += len(part)
            if self.late_items % settings.update_every == 0:
                findings.events += self._events(settings)
        return findings

    def estimates(self, settings: AnalysisSettings) -> list[AccuracyEstimate]:
        """Each expert's accuracy on the latest `estimate_window` items. It changes no state."""
        return self.estimator.estimates(self.items, settings, self.shifts)

    def forget_confidences(self) -> None:
        """Follow all that rests on confidences anew, as when their meaning has changed."""
        self.confidence = ConfidenceShift()
        self.sensitivity = SensitivityDrop()
        self.estimator = AccuracyEstimator()

    @property
    def _of_shifts(self) -> tuple[Detector, ...]:
        return self.confidence, self.agreement

    @property
    def _of_harm(self) -> tuple[Detector, ...]:
        return self.accuracy, self.sensitivity, self.error, self.budget

    def _observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        for detector in (*self._of_shifts, *self._of_harm):
            detector.observe(traffic, settings)
        self.estimator.observe(traffic, settings)

    def _learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        for detector in (*self._of_shifts, *self._of_harm):
            detector.learn(labels, settings)
        self.estimator.learn(labels, settings)

    def _events(self, settings: AnalysisSettings) -> list[Event]:
        update = Update(self.items, settings)
        shifts = [event for detector in self._of_shifts for event in detector.events(update)]
        if shifts:
            self._note_shift(min(shifts, key=lambda event: event["p"])["since_item"])
        update = Update(self.items, settings, tuple(self.shifts))
        return shifts + [event for detector in self._of_harm for event in detector.events(update)]

    def _note_shift(self, position: int) -> None:
        """Experts notice one shift at different times. The first to notice places it."""
        if not self.shifts or position >= self.shifts[-1] + SHORTEST_BEFORE:
            self.shifts = [*self.shifts, position][-_SHIFTS_KEPT:]


def _cut_at_updates(batch: Batch, seen: int, update_every: int) -> Iterator[Batch]:
    start = 0
    while start < len(batch):
        end = start + update_every - (seen + start) % update_every
        yield batch.rows(slice(start, end))
        start = end
