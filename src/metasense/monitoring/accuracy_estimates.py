"""Each expert's accuracy on the latest items, from few labels or none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import expit, logit, ndtr
from scipy.stats import rankdata

from metasense.arrays import Floats
from metasense.monitoring.accuracy_model import log_odds
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.offsets import Jumps, offset_quantiles, unrelated_offsets

Basis = Literal["counted", "labels", "reference", "both", "none"]
SMALLEST_REFERENCE = 200
# Without a model, a figure needs labels in the last few windows, and some in its own.
_FEWEST_LABELS, _RECENT_WINDOWS, _FEWEST_IN_WINDOW = 20, 4, 5
# Without a model, the offset carries every change of accuracy, and nothing else shows one.
_JUMPS_WITH_MODEL = Jumps(scale=0.55, items_between=1500)
_JUMPS_WITHOUT = Jumps(scale=0.7, items_between=500)
_FEWEST_ERRORS_IN_A_ROW, _CHANCE_OF_THE_RUN = 10, 1e-5
_SELECTIVE_Z = 3.5
_SELECTIVE = "Its labelled answers are plainly no random sample"
_NOTES: dict[Basis, str] = {
    "counted": "Every answer is labelled.",
    "labels": "From the labels alone, which must be a random sample of the answers.",
    "reference": (
        "No answer in the window is labelled. This assumes that confidences and agreement mean "
        "about what they meant on the labelled answers. It cannot see confident errors."
    ),
    "both": "Assumes that whether an answer gets a label does not depend on its being right.",
}


@dataclass(frozen=True)
class AccuracyEstimate:
    """The share of right answers among an expert's answers to the latest items.

    Attributes:
        expert: Its name.
        after_items: The window ends after this many items of the stream.
        answers: How many of the window's items it answered.
        labels: How many of those answers are labelled so far.
        basis: `counted` if all are. `reference` if none is, and the figure rests on a model
            of earlier labels. `both` if on the model and the window's labels, `labels` if on
            recent labels with no model, and `none` if there is no figure.
        estimate: From 0 to 1, or None.
        lower: The 95% interval's lower end, or None.
        upper: Its upper end, or None.
        note: A sentence on what the figure assumes, or on why there is none.
    """

    expert: str
    after_items: int
    answers: int
    labels: int
    basis: Basis
    estimate: float | None
    lower: float | None
    upper: float | None
    note: str


class AccuracyEstimator(BaseModel):
    """Keeps the latest items, and each expert's latest labelled ones, which are its reference."""

    window: Batch = Field(default_factory=Batch.empty)
    labelled: Batch = Field(default_factory=Batch.empty)

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        """Take new items, each once and in order. Their outcomes are for `learn`."""
        self.window = self.window.followed_by(traffic).rows(slice(-settings.estimate_window, None))

    def learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        """Take outcomes, each once, of items that were observed."""
        self._complete_window(labels)
        labels = labels.rows(np.flatnonzero(~np.isnan(labels.correct).all(axis=1)))
        if not len(labels):
            return
        labelled = self.labelled.followed_by(labels)
        order = np.argsort(labelled.position, kind="stable")
        known = ~np.isnan(labelled.correct[order])
        from_here_on = known[::-1].cumsum(axis=0)[::-1]
        needed = (known & (from_here_on <= settings.reference_items)).any(axis=1)
        self.labelled = labelled.rows(order[needed])

    def estimates(
        self, items: int, settings: AnalysisSettings, shifts: Sequence[int] = ()
    ) -> list[AccuracyEstimate]:
        """One for each expert that answered in the window, in the order of their names.

        Args:
            items: How many the stream has had.
            settings: Those of this run.
            shifts: The positions at which the traffic was seen to change.
        """
        present = np.flatnonzero(self.window.answered.any(axis=0))
        names = sorted(self.window.experts[k] for k in present)
        return [self._estimate(name, items, settings, shifts) for name in names]

    def _complete_window(self, labels: Batch) -> None:
        """An outcome, an answer or an expert may come after its item."""
        both = self.window.followed_by(labels)
        self.window = both.rows(np.arange(len(self.window)))
        labels = both.rows(slice(len(self.window), None))
        labels = labels.rows(np.isin(labels.position, self.window.position))
        row, column = np.nonzero(~np.isnan(labels.correct))
        place = np.searchsorted(self.window.position, labels.position[row])
        self.window.correct[place, column] = labels.correct[row, column]
        self.window.answered[place, column] = 1
        row, column = np.nonzero(labels.answered == 1)
        place = np.searchsorted(self.window.position, labels.position[row])
        self.window.answered[place, column] = 1
        self.window.confidence[place, column] = labels.confidence[row, column]
        self.window.prediction[place, column] = labels.prediction[row, column]

    def _estimate(
        self, name: str, items: int, settings: AnalysisSettings, shifts: Sequence[int]
    ) -> AccuracyEstimate:
        window = self.window.rows(self.window.answered[:, self.window.experts.index(name)] == 1)
        correct = window.outcomes_of(name)
        unknown = np.isnan(correct)
        right = float(correct[~unknown].sum())
        labels = int((~unknown).sum())
        counts = name, items, len(window), labels
        if not unknown.any():
            share = right / len(window)
            return AccuracyEstimate(*counts, "counted", share, share, share, _NOTES["counted"])

        rows = np.flatnonzero(~np.isnan(self.labelled.outcomes_of(name)))
        reference = self.labelled.rows(rows[-settings.reference_items :])
        outcomes = reference.outcomes_of(name)
        recent_items = _RECENT_WINDOWS * settings.estimate_window
        recent = reference.rows(reference.position >= items - recent_items)
        selective = _labels_are_selective(name, recent, window.rows(unknown), shifts)
        odds = log_odds(name, reference, window) if len(reference) >= SMALLEST_REFERENCE else None

        def none(why: str) -> AccuracyEstimate:
            return AccuracyEstimate(*counts, "none", None, None, None, f"No estimate. {why}")

        if _ends_in_errors_alone(outcomes):
            return none("Its latest labels are all errors. It fails, or only errors get labels.")
        basis: Basis
        if odds is not None:
            basis, jumps = "reference" if unknown.all() else "both", _JUMPS_WITH_MODEL
        elif len(recent) < _FEWEST_LABELS or labels < _FEWEST_IN_WINDOW:
            return none(
                f"{_why_no_model(len(reference))} Without one, it takes {_FEWEST_LABELS} labels in "
                f"the last {recent_items} items (it has {len(recent)}), and {_FEWEST_IN_WINDOW} "
                f"in the window (it has {labels})."
            )
        elif selective:
            return none(f"{_why_no_model(len(reference))} {_SELECTIVE}.")
        else:
            basis, jumps = "labels", _JUMPS_WITHOUT
            mean = logit((outcomes.sum() + 1) / (len(outcomes) + 2))
            odds = np.full(len(reference), mean), np.full(len(window), mean)

        labelled = reference.position, odds[0], outcomes
        offsets = offset_quantiles(labelled, window.position[unknown], shifts, jumps)
        note = _NOTES[basis]
        if selective:
            offsets = offsets + unrelated_offsets(jumps)
            note += f" {_SELECTIVE}, so the interval is wider."
        chances = expit(odds[1][unknown, None] + offsets)
        estimate, lower, upper = ((right + n) / len(window) for n in _number_right(chances))
        return AccuracyEstimate(*counts, basis, estimate, lower, upper, note)


def _why_no_model(labels: int) -> str:
    if labels < SMALLEST_REFERENCE:
        return f"It has {labels} labelled answers, and a model needs {SMALLEST_REFERENCE}."
    return "A model needs confidences or agreement that vary, on labelled and unlabelled answers."


def _ends_in_errors_alone(outcomes: Floats) -> bool:
    """Whether the run of errors at the end is too long for the error rate before it."""
    earlier = np.trim_zeros(outcomes, "b")
    run = len(outcomes) - len(earlier)
    error_rate = 1 - (earlier.sum() + 1) / (len(earlier) + 2)
    return bool(run >= _FEWEST_ERRORS_IN_A_ROW and error_rate**run < _CHANCE_OF_THE_RUN)


def _labels_are_selective(
    expert: str, labelled: Batch, unlabelled: Batch, shifts: Sequence[int]
) -> bool:
    """Whether, since the last shift, labels went with the confidence or with being selected."""
    both = labelled.followed_by(unlabelled)
    column = both.experts.index(expert)
    has_label = np.arange(len(both)) < len(labelled)
    current = both.position >= max(shifts, default=0)
    selected = np.where(np.isnan(both.selected), np.nan, both.selected == column)
    for signal in (both.confidence[:, column], selected):
        rows = current & ~np.isnan(signal)
        if len(np.unique(signal[rows])) > 1 and len(np.unique(has_label[rows])) > 1:
            correlation = np.corrcoef(rankdata(signal[rows]), has_label[rows])[0, 1]
            if abs(correlation) * np.sqrt(rows.sum()) > _SELECTIVE_Z:
                return True
    return False


def _number_right(chances: Floats) -> tuple[float, float, float]:
    """Its median and 95% interval, from answers' chances under equally likely offsets (columns).

    The interval's ends are whole answers, rounded outwards.
    """
    mean = chances.sum(axis=0)
    deviation = np.sqrt((chances * (1 - chances)).sum(axis=0) + 1e-9)
    numbers = np.arange(len(chances))
    at_most = ndtr((numbers[:, None] + 0.5 - mean) / deviation).mean(axis=1)
    lower, upper = np.searchsorted(at_most, [0.025, 0.975]).tolist()
    median = float(np.median(mean))
    return median, min(lower, median), max(upper, median)
