"""What a stream's experts and confidences are like, and whether a delivery fits that."""

import logging

from pydantic import BaseModel

from metasense.errors import MetasenseError
from metasense.monitoring.records import Delivery, RecordedAnswer
from metasense.trials.options import Scale

log = logging.getLogger(__name__)


class StreamLayout(BaseModel):
    """The first confidences set the scale. One that changed between files would look like drift."""

    experts: list[str] = []
    unrated: list[str] = []  # those that have never had a confidence
    ratings: bool = False
    score: bool = False
    prediction: bool = False
    scale: Scale | None = None  # unknown in a ledger of format 1

    @property
    def has_confidences(self) -> bool:
        return len(self.experts) > len(self.unrated)

    def admit(self, delivery: Delivery, *, has_new_items: bool) -> None:
        """Take on its experts, or raise an error that says how it differs from the stream."""
        confidences: dict[str, list[float]] = {}
        for record in delivery.records:
            for name, answer in record.expert_answers.items():
                own = confidences.setdefault(name, [])
                if answer.confidence is not None:
                    own.append(answer.confidence)
        if has_new_items:
            self._check_columns(delivery, list(confidences))
        if values := [value for own in confidences.values() for value in own]:
            self._admit_confidences(delivery, min(values), max(values))
        if not self.experts:
            self.prediction = any(
                a.prediction for r in delivery.records for a in r.answers.values()
            )

        new = [name for name in confidences if name not in self.experts]
        if new and self.experts:
            log.info("%s brings %s, which is followed from now on.", delivery.title, ", ".join(new))
        self.experts += new
        self.unrated = [name for name in (*self.unrated, *new) if not confidences.get(name)]

    def _check_columns(self, delivery: Delivery, experts: list[str]) -> None:
        title = delivery.title
        if not delivery.has_expert_column and set(self.experts) - set(experts):
            raise MetasenseError(
                f"{title} has no expert column, and earlier traffic had. Name it with "
                "--column expert=NAME."
            )
        rated = [name for name in experts if name in self.experts and name not in self.unrated]
        if rated and not delivery.has_confidence_column:
            raise MetasenseError(
                f"{title} has no confidence column, and {rated[0]} had confidences before. Name it "
                "with --column confidence=NAME. If there are none now, add an empty column."
            )

    def _admit_confidences(self, delivery: Delivery, least: float, most: float) -> None:
        title = delivery.title
        if not self.has_confidences:
            self.ratings, self.scale = delivery.ratings, delivery.scale
            self.score = delivery.has_score
        if not self.ratings and (least < 0 or most > 1):
            raise MetasenseError(f"{title} has confidences outside 0 to 1, unlike the first file.")
        # Format 1 took any column named score for a confidence, even a grade.
        if self.score and self.scale is None and delivery.has_unusable_score:
            self.score = False
        if self.score and not delivery.has_score:
            raise MetasenseError(f"{title} has no usable score column, unlike the first file.")

    def ranking_of(self, answer: RecordedAnswer) -> float | None:
        """What the statistics take for its confidence."""
        return answer.score if self.score else answer.confidence
