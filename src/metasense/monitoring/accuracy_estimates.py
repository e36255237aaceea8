"""Each expert's accuracy on the latest items, from few labels or none."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.stats import beta

from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch

_FEWEST_LABELS = 10


@dataclass(frozen=True)
class AccuracyEstimate:
    """The share of right answers among an expert's answers to the latest items.

    Attributes:
        expert: Its name.
        after_items: The window ends after this many items of the stream.
        answers: How many of the window's items it answered.
        labels: How many of those answers are labelled so far.
        basis: `counted` if all are. `labels` if the figure rests on recent labels alone,
            `reference` if on the reference alone, `both`, or `none` if there is no figure.
        estimate: From 0 to 1, or None.
        lower: The 95% interval's lower end, or None.
        upper: Its upper end, or None.
        note: A sentence on what the figure assumes, or on why there is none.
    """

    expert: str
    after_items: int
    answers: int
    labels: int
    basis: Literal["counted", "labels", "reference", "both", "none"]
    estimate: float | None
    lower: float | None
    upper: float | None
    note: str


class AccuracyEstimator(BaseModel):
    """Keeps the latest items, and the labels that have come for them."""

    window: Batch = Field(default_factory=Batch.empty)

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        """Take new items, each once and in order."""
        self.window = self.window.followed_by(traffic).rows(slice(-settings.estimate_window, None))

    def learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        """Take outcomes, each once, of items that were observed."""
        for row, column in np.argwhere(~np.isnan(labels.correct)):
            if labels.experts[column] in self.window.experts:
                place = self.window.experts.index(labels.experts[column])
                item = self.window.position == labels.position[row]
                self.window.correct[item, place] = labels.correct[row, column]

    def estimates(self, items: int, settings: AnalysisSettings) -> list[AccuracyEstimate]:
        """One for each expert that answered in the window, in the order of their names."""
        answers = self.window.answered.sum(axis=0)
        return [
            self._estimate(name, items, int(answers[k]))
            for name, k in sorted((name, k) for k, name in enumerate(self.window.experts))
            if answers[k]
        ]

    def _estimate(self, name: str, items: int, answers: int) -> AccuracyEstimate:
        correct = self.window.correct[:, self.window.experts.index(name)]
        labels, right = int((~np.isnan(correct)).sum()), float(np.nansum(correct))
        known = name, items, answers, labels
        if labels == answers:
            share = right / labels
            return AccuracyEstimate(*known, "counted", share, share, share, "All are labelled.")
        if labels < _FEWEST_LABELS:
            return AccuracyEstimate(*known, "none", None, None, None, "Too few labels.")
        lower, upper = beta.ppf([0.025, 0.975], right + 0.5, labels - right + 0.5).tolist()
        note = "Assumes that the labelled answers are a random sample."
        return AccuracyEstimate(*known, "labels", right / labels, lower, upper, note)
