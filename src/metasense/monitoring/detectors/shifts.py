"""Notice, with no labels, that the traffic or an expert has changed."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field
from scipy.stats import rankdata

from metasense.arrays import Floats
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.detectors.detector import Detector, Event, Update
from metasense.monitoring.detectors.scans import (
    KEPT,
    LONGEST_BEFORE,
    SPANS,
    Change,
    changes_in_mean,
)
from metasense.monitoring.detectors.series import Series, due_for_a_test

# The spans overlap, so together they err as often as this many separate tests.
_SEPARATE_TESTS = 6
# So many rounded values in a row are no accident.
_ROUNDED_RUN, _MOST_DECIMALS = 10, 6


class ConfidenceShift(Detector):
    """Raises `expert.confidence-shifted` when an expert's confidences rise or fall in rank."""

    experts: dict[str, Series] = Field(default_factory=dict)

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        for k in np.flatnonzero(~np.isnan(traffic.confidence).all(axis=0)):
            series = self.experts.setdefault(traffic.experts[k], Series())
            series.add(traffic.position, traffic.confidence[:, k])

    def events(self, update: Update) -> list[Event]:
        events = []
        for name, series in due_for_a_test(self.experts):
            (confidence,) = series.columns
            change = _shift(_scaled_ranks(_rounded_alike(confidence)), update.settings.significance)
            if change is None:
                continue
            span, since = change.trials, int(series.position[-change.trials])
            before = float(confidence[-span - LONGEST_BEFORE : -span].mean())
            after = float(confidence[-span:].mean())
            series.start_level(since)
            events.append(
                update.event(
                    "expert.confidence-shifted",
                    f"The confidences of {name} {_direction(change, after - before)} in the "
                    f"{span} trials up to item {update.items}. Their mean was {before:.3g}, "
                    f"and is {after:.3g}.",
                    expert=name,
                    p=change.p_of_either,
                    before=before,
                    after=after,
                    trials=span,
                    since_item=since,
                )
            )
        return events


class AgreementShift(Detector):
    """Raises `traffic.agreement-shifted` when two experts agree more or less often than they did.

    Each pair is tested on its own, so an expert that joins or leaves is no shift. One event
    names the clearest pair, and stands for all.
    """

    recent: Batch = Field(default_factory=Batch.empty)
    tested: bool = True

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        shared = (~np.isnan(traffic.prediction)).sum(axis=1) > 1
        if shared.any():
            new = Batch.of(traffic.experts, traffic.position, prediction=traffic.prediction)
            self.recent = self.recent.followed_by(new.rows(shared)).rows(slice(-KEPT, None))
            self.tested = False

    def events(self, update: Update) -> list[Event]:
        if self.tested:
            return []
        self.tested = True
        pairs = list(self._pairs())
        shifts = [
            (change, names, int(position[-change.trials]))
            for names, position, agree in pairs
            if (change := _shift(agree, update.settings.significance / len(pairs)))
        ]
        if not shifts:
            return []
        change, names, since = max(shifts, key=lambda shift: abs(shift[0].z))
        self.recent = self.recent.rows(self.recent.position >= since)
        event = update.event(
            "traffic.agreement-shifted",
            f"{names[0]} and {names[1]} agreed on {change.after:.0%} of the {change.trials} "
            f"items that both answered up to item {update.items}, and on {change.before:.0%} "
            "before.",
            experts=list(names),
            p=change.p_of_either,
            before=change.before,
            after=change.after,
            trials=change.trials,
            since_item=since,
        )
        return [event]

    def _pairs(self) -> Iterator[tuple[tuple[str, str], Floats, Floats]]:
        """Each pair's names, the positions that both answered, and 1 where they agreed."""
        columns = dict(zip(self.recent.experts, self.recent.prediction.T, strict=True))
        for first, second in itertools.combinations(sorted(columns), 2):
            both = ~np.isnan(columns[first] + columns[second])
            if both.any():
                agree = columns[first][both] == columns[second][both]
                yield (first, second), self.recent.position[both], agree.astype(float)


def _direction(change: Change, change_of_mean: float) -> str:
    verb = "rose" if change.z > 0 else "fell"
    return verb if change.z * change_of_mean > 0 else f"{verb} in rank"


def _rounded_alike(values: Floats) -> Floats:
    """One export with fewer decimals than the others ties confidences, which moves their ranks."""
    telling = values[values % 1 != 0]
    if len(telling) < _ROUNDED_RUN:
        return values
    for decimals in range(1, _MOST_DECIMALS + 1):
        is_rounded = np.abs(telling - telling.round(decimals)) < 1e-12
        if sliding_window_view(is_rounded, _ROUNDED_RUN).all(axis=1).any():
            return values if is_rounded.all() else values.round(decimals)
    return values


def _scaled_ranks(values: Floats) -> Floats:
    """From 0 to 1, so that two distinct values become exactly those."""
    ranks = rankdata(values)
    return np.asarray((ranks - ranks.min()) / max(np.ptp(ranks), 1))


def _shift(values: Floats, significance: float) -> Change | None:
    """The change in either direction, if there is one, from its most likely start."""

    def clearest(changes: list[Change]) -> Change | None:
        return max(changes, key=lambda change: abs(change.z), default=None)

    found = clearest(changes_in_mean(values, SPANS))
    if found is None or found.p_of_either * _SEPARATE_TESTS >= significance:
        return None
    return clearest(changes_in_mean(values, range(found.trials // 3, 2 * found.trials)))
