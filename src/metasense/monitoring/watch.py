"""All that the monitor's statistics remember of a stream, and how new arrivals move that on."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from metasense.metad.windows.estimator import WindowEstimate, WindowEstimator
from metasense.monitoring.analysis import Analysis
from metasense.monitoring.batch import Batch
from metasense.monitoring.layout import StreamLayout
from metasense.monitoring.records import Arrival, Delivery
from metasense.monitoring.settings import TRIALS_KEPT, MonitorSettings
from metasense.trials import cells

# Projects' copies of the flow import the settings from here.
__all__ = ["MonitorSettings", "Update", "Watch"]

Row = dict[str, Any]
_NO_ESTIMATE = WindowEstimate(math.nan, math.nan, math.nan, math.nan, 0, ("few_trials",))
log = logging.getLogger(__name__)


@dataclass
class Update:
    """What some arrivals gave, each list in the order of time."""

    windows: list[Row] = field(default_factory=list)
    estimates: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)


class History(BaseModel):
    """One expert's latest graded trials, in the order in which their grades came."""

    score: list[float | None] = []  # None for a graded answer without a confidence
    correct: list[bool] = []
    trials: int = 0
    since: dict[str, int] = {}  # formats 1 and 2: the trial of each measure's last drop


class Watch(BaseModel):
    """Updates fall on fixed counts of items, so it does not matter where files end."""

    layout: StreamLayout = Field(default_factory=StreamLayout)
    items: int = 0
    labelled_items: int = 0  # one whose grades come in parts counts for each
    histories: dict[str, History] = {}
    windows: dict[str, Row] = {}  # each expert's latest
    analysis: Analysis = Field(default_factory=Analysis)
    # Those of the journal's arbiter. They hold for labels in files too.
    promises: dict[str, float] = {}

    @classmethod
    def restored(cls, saved: str | None, settings: MonitorSettings) -> "Watch":
        """From a ledger of any format."""
        watch = cls.model_validate_json(saved or "{}")
        if watch.items and "analysis" not in watch.model_fields_set:
            histories = {name: history.model_dump() for name, history in watch.histories.items()}
            watch.analysis = Analysis.from_histories(histories, watch.items, settings)
            watch.labelled_items = watch.items
        return watch

    def admit(self, delivery: Delivery, arrivals: Sequence[Arrival]) -> None:
        """Raise an error if the delivery does not fit the stream."""
        had_score = self.layout.score
        self.layout.admit(delivery, has_new_items=any(arrival.is_new for arrival in arrivals))
        if had_score and not self.layout.score:
            log.warning("The scores so far were no confidences, so sensitivity is followed anew.")
            self.analysis.forget_confidences()
            for history in self.histories.values():
                history.score = [None] * len(history.score)

    def take(self, arrivals: Sequence[Arrival], settings: MonitorSettings) -> Update:
        """`arrivals` are in the order of the stream."""
        unset = {k: v for k, v in self.promises.items() if getattr(settings, k) is None}
        settings = settings.model_copy(update=unset)
        update, earlier_windows = Update(), list(self.windows.values())
        for is_new, group in itertools.groupby(arrivals, key=lambda arrival: arrival.is_new):
            add = self.analysis.add_traffic if is_new else self.analysis.add_labels
            findings = add(self._batch(list(group)), settings)
            update.events += findings.events
            update.estimates += map(asdict, findings.estimates)
        self.items = self.analysis.items
        for arrival in arrivals:
            if self._add_to_histories(arrival) and self.labelled_items % settings.update_every == 0:
                self.windows = self._windows(arrival.record.number or 0, settings)
                update.windows += self.windows.values()
        windows = [*earlier_windows, *update.windows]
        update.events = [_window_at(event, windows) | event for event in update.events]
        return update

    def estimates(self, settings: MonitorSettings) -> list[Row]:
        """Each expert's accuracy on the latest items, with the labels that have come so far."""
        return list(map(asdict, self.analysis.estimates(settings)))

    def _batch(self, arrivals: list[Arrival]) -> Batch:
        names = list(dict.fromkeys(name for a in arrivals for name in a.record.answers))
        columns = {name: column for column, name in enumerate(names)}
        answered, confidence, prediction, correct = np.full((4, len(arrivals), len(names)), np.nan)
        codes: dict[str, int] = {}
        for row, (record, _, outcomes) in enumerate(arrivals):
            codes.clear()  # only agreement within an item matters
            for name, answer in record.answers.items():
                cell = row, columns[name]
                answered[cell] = 1
                confidence[cell] = self.layout.ranking_of(answer)
                correct[cell] = outcomes.get(name)
                if answer.prediction and len(record.answers) > 1:
                    prediction[cell] = codes.setdefault(cells.label(answer.prediction), len(codes))
        records = [arrival.record for arrival in arrivals]
        by_item: dict[str, Any] = {
            "selected": [columns.get(record.served or "") for record in records],
            "abstained": [record.abstained for record in records],
            "cost": [record.cost for record in records],
        }
        return Batch.of(
            names,
            [(record.number or 0) - 1 for record in records],
            answered=answered,
            confidence=confidence,
            prediction=prediction,
            correct=correct,
            **by_item,
        )

    def _add_to_histories(self, arrival: Arrival) -> bool:
        """Whether it had a grade. meta-d′ needs right or wrong, so a quality between is none."""
        graded = {name: value for name, value in arrival.outcomes.items() if value in (0, 1)}
        for name, value in graded.items():
            if name not in self.histories:
                self.histories[name] = History()
            history = self.histories[name]
            history.score.append(self.layout.ranking_of(arrival.record.answers[name]))
            history.correct.append(value == 1)
            history.trials += 1
        self.labelled_items += bool(graded)
        return bool(graded)

    def _windows(self, after_items: int, settings: MonitorSettings) -> dict[str, Row]:
        estimator = WindowEstimator(window=settings.window)
        for name, history in self.histories.items():
            del history.score[:-TRIALS_KEPT], history.correct[:-TRIALS_KEPT]
            score, correct = np.array(history.score, float), np.array(history.correct, bool)
            rated = ~np.isnan(score)
            estimator.observe(name, score[rated], correct[rated])
        estimates = estimator.estimates()
        return {
            name: {"expert": name, "after_items": after_items}
            | asdict(estimates.get(name, _NO_ESTIMATE))
            | {"accuracy": float(np.mean(history.correct[-settings.window :]))}
            for name, history in self.histories.items()
        }


def _window_at(event: Row, windows: list[Row]) -> Row:
    """The payload of an expert's drop has had its latest window since the first release."""
    if not event["kind"].endswith("-dropped"):
        return {}
    own = [row for row in windows if row["expert"] == event["expert"]]
    return next((row for row in own[::-1] if row["after_items"] <= event["after_items"]), {})
