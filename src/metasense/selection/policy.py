"""The interface of a policy, and what a policy is given."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from metasense.selection.answers import CheckedAnswer, Key
from metasense.selection.input_features import Input
from metasense.selection.learner import Learner
from metasense.selection.settings import FeedbackKind, PolicySettings


@dataclass(frozen=True)
class PolicySetup:
    """What a policy is made from.

    Attributes:
        experts: Their names.
        classes: What each answer's `probabilities` are of. Empty if answers have none.
        costs: The usual cost of a call to each expert, or None if unknown.
        ratings: Whether confidences are ratings, and not probabilities.
        settings: Such as `burn_in`, `budget` and `seed`. docs/selection.md lists them.
    """

    experts: tuple[str, ...]
    classes: tuple[Key, ...]
    costs: dict[str, float] | None
    ratings: bool
    settings: PolicySettings


@dataclass(slots=True)
class Item:
    """One input, and what the experts have said of it so far. A policy reads it and no more.

    Attributes:
        experts: All the experts, asked or not.
        input: The item's text, or its embedding as a list of numbers, or None.
        asked: The experts that have run, in order.
        answers: The answers of those that gave one. Each has the fields of `Answer`, and as its
            `cost` the call's own or else the expert's usual one. Its confidence may be None.
        cost: What the calls have cost so far, or None if unknown.
    """

    experts: tuple[str, ...]
    input: Input | None
    asked: list[str]
    answers: dict[str, CheckedAnswer]
    cost: float | None
    # The compiled core's view of the item, and where that lies in memory.
    record: Any = field(repr=False)
    address: int = field(repr=False)

    @property
    def number(self) -> int:
        """How many items had been decided when this one began."""
        return int(self.record.number)

    @property
    def meta_d(self) -> dict[str, float]:
        """Each expert's recent meta-d′. NaN until known, and without `Policy.uses_meta_d`."""
        return dict(zip(self.experts, self.record.meta_d, strict=True))


class Choice(NamedTuple):
    """What a policy selects: an expert that answered, or else one of the classes.

    Attributes:
        expert: The expert whose answer is given.
        prediction: The class that is given, where `expert` is None.
        log_odds: The policy's own estimate that this is right, log(p / (1 − p)), if it has one.
            `p_correct` is then a calibration of this, and otherwise of the expert's confidence.
    """

    expert: str | None = None
    prediction: Key | None = None
    log_odds: float | None = None


class Feedback:
    """As much of an item's outcome as has come, and as the `feedback` setting lets a policy see."""

    __slots__ = ("_experts", "_label", "record")

    def __init__(self, experts: Sequence[str], label: Key | None, record: Any) -> None:
        self._experts = experts
        self._label = label
        self.record = record  # the compiled core's view, with NaN for all that is hidden

    @property
    def correct(self) -> dict[str, bool | float]:
        """Whether each expert was right, or its quality where that lies between 0 and 1.

        Those whose outcome is unknown are absent.
        """
        outcomes = zip(self._experts, self.record.correct, strict=True)
        return {name: _plain(outcome) for name, outcome in outcomes if not math.isnan(outcome)}

    @property
    def choice_correct(self) -> bool | float | None:
        """Whether the policy's choice was right, or its quality, or None if unknown."""
        outcome = self.record.choice_correct
        return None if math.isnan(outcome) else _plain(outcome)

    @property
    def label(self) -> Key | None:
        """The right answer, or None if unknown."""
        return None if math.isnan(self.record.label) else self._label


def _plain(outcome: float) -> bool | float:
    return outcome if 0 < outcome < 1 else outcome == 1


class Policy(Learner, ABC):
    """Decides which experts to run on an item, and whose answer to give.

    Give the class, not an instance, to `Arbiter`, `replay_trials` or `sweep_trials`: each run
    makes its own. Only `select` must be defined. A policy that learns also defines `learn`,
    `state` and `restore`. The arbiter calls one method at a time, so none needs a lock.
    `check_policy` tests a policy, and examples/own_policy.py is a whole one.

    Attributes:
        name: What it is called in output and in a saved arbiter. The class's name by default.
        uses_settings: The settings that can change its choices. A sweep varies only these, and
            averages over seeds if "seed" is among them. With "budget", it must keep to one.
        uses_meta_d: Whether to track meta-d′ for `Item.meta_d`, which takes time.
        needs_budget: Whether it cannot do without a budget, if it uses one.
        needs_input: Whether a replay's file must have the items' inputs.
        needs_confidence: Whether an answer without a confidence is an error.
        needs_probabilities: Whether it needs each answer's probabilities of named classes.
        default_feedback: What it learns from where the `feedback` setting is absent.
        setup: What it was made from.
    """

    uses_settings: ClassVar[tuple[str, ...]] = ("feedback", "delay", "labelled")
    uses_meta_d: ClassVar[bool] = False
    needs_budget: ClassVar[bool] = True
    needs_input: ClassVar[bool] = False
    needs_confidence: ClassVar[bool] = False
    needs_probabilities: ClassVar[bool] = False
    default_feedback: ClassVar[FeedbackKind] = "full"

    def __init__(self, setup: PolicySetup) -> None:
        self.setup = setup

    def next_expert(self, item: Item) -> str | None:
        """The next expert to run, or None to stop. By default, every expert in turn.

        It must change nothing, since an item is dropped if one of its experts raises.
        """
        n_asked = len(item.asked)
        if n_asked == len(item.experts):
            return None
        if item.experts[n_asked] not in item.asked:
            return item.experts[n_asked]
        return next(name for name in item.experts if name not in item.asked)

    @abstractmethod
    def select(self, item: Item) -> Choice | str:
        """Choose among `item.answers`, of which there is at least one.

        Returns:
            An expert's name, or a `Choice`, which can also give a class or the policy's log odds.
        """

    def pay(self, item: Item) -> None:
        """Account for `item.cost`. It ends every item, also one that no expert answered."""

    def limit_savings(self) -> None:
        """Give up what it has saved of its budget, but for its usual reserve.

        An arbiter calls this after it was taught, and when its budget changes, since those savings
        were not made from the budget that it now spends. A policy that saves up should define it.
        """

    def reassess(self, item: Item, expert: str | None) -> float | None:
        """The log odds that it would give now to its earlier choice, or None to keep the old ones.

        It is called when feedback comes late, before `learn`, and must change nothing. A policy
        that learns its `Choice.log_odds` should define it. Otherwise `p_correct` goes on making up
        for errors that the policy has since mended.
        """
        return None

    def learn(self, item: Item, feedback: Feedback) -> None:
        """Take an item's outcome, which may come late, out of order, in part or never."""


def asks_in_turn(policy: type[Policy]) -> bool:
    """Whether it asks all the experts on every item, whatever they answer."""
    return policy.next_expert is Policy.next_expert
