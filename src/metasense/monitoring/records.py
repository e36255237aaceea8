"""What the monitor knows of one item. Its parts may come at different times, in any order."""

import json
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from metasense.trials import cells
from metasense.trials.options import Scale

# The prediction of an expert that was asked and gave none. Any label makes that wrong.
NO_PREDICTION = ""
# Stands for the expert where a policy combines the answers into one of its own.
COMBINED = "(combined)"
_FEWEST_DECIMALS, _MOST_DECIMALS = 2, 6


class RecordedAnswer(NamedTuple):
    confidence: float | None = None
    score: float | None = None  # what ranks the answers
    prediction: str | None = None
    cost: float | None = None

    def agrees_with(self, other: "RecordedAnswer") -> bool:
        """Whether both can be exports of one answer. A part that either lacks is no difference."""
        same_confidence = _same_number(self.confidence, other.confidence)
        return same_confidence and _same_text(self.prediction, other.prediction)

    def filled_from(self, other: "RecordedAnswer") -> "RecordedAnswer":
        pairs = zip(self, other, strict=True)
        return RecordedAnswer._make(theirs if ours is None else ours for ours, theirs in pairs)


@dataclass
class ItemRecord:
    """An item's traffic, which is its answers and the decision, and its labels."""

    name: str | None
    answers: dict[str, RecordedAnswer] = field(default_factory=dict)
    selected: str | None = None
    p_correct: float | None = None
    abstained: bool | None = None
    grades: dict[str, float] = field(default_factory=dict)  # by expert: 1, 0, or a quality
    label: str | None = None
    selected_correct: float | None = None
    journal: str | None = None  # the identity of the one that it came from
    number: int | None = None  # its place in the stream, from 1, once its traffic has come
    row: int | None = None  # in the ledger

    @property
    def outcomes(self) -> dict[str, float]:
        """The grades whose answers have come."""
        return {name: self.grades[name] for name in self.answers if name in self.grades}

    @property
    def expert_answers(self) -> dict[str, RecordedAnswer]:
        return {name: answer for name, answer in self.answers.items() if name != COMBINED}

    @property
    def served(self) -> str | None:
        """The expert whose answer was given: the selected one, or the only one."""
        if self.selected is None and len(self.answers) == 1:
            return next(iter(self.answers))
        return self.selected

    @property
    def cost(self) -> float | None:
        """Of all the answers. One without a cost was not paid for."""
        costs = [answer.cost for answer in self.answers.values() if answer.cost is not None]
        return sum(costs) if costs else None

    def answers_agree(self, other: "ItemRecord") -> bool:
        shared = self.answers.keys() & other.answers.keys()
        return all(self.answers[name].agrees_with(other.answers[name]) for name in shared)

    def labels_agree(self, other: "ItemRecord") -> bool:
        pairs = [
            *((grade, other.grades.get(name)) for name, grade in self.grades.items()),
            (self.selected_correct, other.selected_correct),
            (self.grades.get(self.served or ""), other.selected_correct),
        ]
        differ = any(None not in pair and pair[0] != pair[1] for pair in pairs)
        return not differ and _same_text(self.label, other.label)

    def fill_from(self, other: "ItemRecord") -> None:
        """Take the parts that this record lacks."""
        for name, answer in other.answers.items():
            self.answers[name] = self.answers.get(name, answer).filled_from(answer)
        self.grades = other.grades | self.grades
        for part in ("selected", "p_correct", "abstained", "label", "selected_correct", "journal"):
            if getattr(self, part) is None:
                setattr(self, part, getattr(other, part))

    def to_json(self) -> str:
        """Without what the ledger has columns for."""
        apart = ("name", "number", "row")
        parts = {k: v for k, v in vars(self).items() if k not in apart and v not in (None, {})}
        return json.dumps(parts, separators=(",", ":"))

    @classmethod
    def from_row(cls, row: int, name: str | None, number: int | None, body: str) -> "ItemRecord":
        parts = json.loads(body)
        answers = {k: RecordedAnswer(*v) for k, v in parts.pop("answers", {}).items()}
        return cls(name, answers, number=number, row=row, **parts)


@dataclass(frozen=True)
class Delivery:
    """The items of one file, or those that are new in a journal, in their order."""

    title: str
    records: list[ItemRecord]
    has_ids: bool = True
    has_expert_column: bool = True
    has_confidence_column: bool = True
    scale: Scale | None = None
    ratings: bool = False
    has_score: bool = False
    has_unusable_score: bool = False

    @property
    def has_traffic(self) -> bool:
        return any(record.answers for record in self.records)

    @property
    def has_labels(self) -> bool:
        return any(
            record.grades or record.label is not None or record.selected_correct is not None
            for record in self.records
        )


class Arrival(NamedTuple):
    """What a delivery added to an item whose traffic has come."""

    record: ItemRecord
    is_new: bool
    outcomes: dict[str, float]  # those that were unknown before


def _same_number(one: float | None, other: float | None) -> bool:
    """One export may round what another gives in full, or pass it through float32."""
    if one is None or other is None or math.isclose(one, other, rel_tol=1e-6):
        return True
    for decimals in range(_FEWEST_DECIMALS, _MOST_DECIMALS + 1):
        if one == round(one, decimals) or other == round(other, decimals):
            return abs(one - other) <= 0.501 * 10**-decimals
    return False


def _same_text(one: str | None, other: str | None) -> bool:
    return not one or not other or one == other or cells.label(one) == cells.label(other)
