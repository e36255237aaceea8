"""The steps of a decision and of its feedback, for any policy, live or in a replay."""

import math
import zlib
from collections.abc import Mapping, Sequence
from ctypes import addressof, byref
from numbers import Real
from typing import Any

import numpy as np

from metasense.arrays import Floats
from metasense.errors import MetasenseError
from metasense.selection.answers import CheckedAnswer, Key
from metasense.selection.bindings import (
    CoreObject,
    core,
    core_settings,
    feedback_type,
    pack_reply,
    record_type,
)
from metasense.selection.input_features import Input, checked_input
from metasense.selection.policies import CompiledPolicy, Hindsight
from metasense.selection.policy import Choice, Feedback, Item, Policy, PolicySetup

# A probability of 0 or 1 has infinite log odds. These are the odds at which float32 saturates.
_LARGEST_LOG_ODDS = 17.0


class Engine:
    """Runs one policy. It checks the policy's choices, and around them the core's engine gives
    `p_correct`, tracks meta-d′ and hides the feedback that the policy may not see.

    An item takes `begin`, then `next_expert` and `tell` in turn, then `decide`, and later `learn`.
    """

    def __init__(self, policy: type[Policy], setup: PolicySetup) -> None:
        _check_needs(policy, setup)
        self.setup = setup
        self.policy = policy(setup)
        self._places = {name: place for place, name in enumerate(setup.experts)}
        self._class_numbers = {name: number for number, name in enumerate(setup.classes)}
        # Probabilities are kept once: in the record for C++, or in the answers for Python.
        self._is_compiled = issubclass(policy, CompiledPolicy)
        n_classes = 0
        if issubclass(policy, CompiledPolicy) and policy.uses_probabilities:
            n_classes = len(setup.classes)
        self._record_type = record_type(len(setup.experts), n_classes)
        self._feedback_type = feedback_type(len(setup.experts))
        self._core = library = core()
        handle = library.engine_create(byref(core_settings(policy, setup, n_classes)))
        self.compiled = CoreObject(
            handle, library.engine_destroy, library.engine_state, setup.experts
        )
        self._n_decided = self.compiled.arrays["decided"]  # a view of the core's count

    def __reduce__(self) -> Any:
        # A copy would share the core's memory, and outlive it.
        raise MetasenseError("An arbiter cannot be copied or pickled. Use its save and load.")

    def begin(self, input: Input | None) -> Item:
        """A new item. Nothing is learned or counted before `decide`."""
        if self.policy.needs_input:
            input = checked_input(input)
        record = self._record_type()
        item = Item(self.setup.experts, input, [], {}, 0.0, record, addressof(record))
        self._core.engine_begin(self.compiled.handle, item.address)
        return item

    def next_expert(self, item: Item) -> str | None:
        """The expert that the policy wants to run next, or None."""
        expert = self.policy.next_expert(item)
        if expert is None:
            return None
        if not (isinstance(expert, str) and expert in self._places):
            raise self._fault(f"asked for {expert!r}, which is no expert")
        if expert in item.asked:
            raise self._fault(f"asked {expert} twice")
        return expert

    def tell(self, item: Item, expert: str, answer: CheckedAnswer) -> None:
        """Record what an expert said. A NaN confidence stands for no answer."""
        confidence, prediction, probabilities, score, cost = answer
        if confidence is None and self.policy.needs_confidence:
            raise MetasenseError(
                f"The answer of {expert} needs a confidence, which {self.policy.name} chooses by."
            )
        item.asked.append(expert)
        item.cost = None if cost is None or item.cost is None else item.cost + cost
        if probabilities is not None and self._is_compiled:
            answer = CheckedAnswer(confidence, prediction, None, score, cost)
        answered = confidence is None or not math.isnan(confidence)
        if answered:
            item.answers[expert] = answer
        packed = pack_reply(
            self._places[expert],
            answered,
            math.nan if confidence is None else confidence,
            math.nan if score is None else score,
            math.nan if prediction is None else self._number_of(prediction),
            math.nan if cost is None else cost,
        )
        address = None if probabilities is None else probabilities.ctypes.data
        self._core.engine_tell(self.compiled.handle, item.address, packed, address)

    def decide(self, item: Item) -> None:
        """Put the policy's choice and its `p_correct` in the record: NaN without an answer."""
        if item.answers:
            self._record_choice(item, self.policy.select(item))
        self.policy.pay(item)
        self._core.engine_decide(self.compiled.handle, item.address)

    def learn(
        self, item: Item, outcomes: Sequence[float], choice_correct: float, label: Key | None
    ) -> float:
        """Learn from an item's feedback, and give the outcome of the choice.

        `outcomes` has one for each expert. An outcome is 1, 0, a quality between them, or NaN if
        unknown.
        """
        if item.answers and item.number + 1 < self._n_decided[0]:
            self._reassess(item)
        record: Any = self._feedback_type(choice_correct, math.nan)
        record.correct[:] = outcomes
        if label is not None:
            record.label = self._class_numbers.get(label, len(self._class_numbers))
        if self._core.engine_learn(self.compiled.handle, item.address, addressof(record)):
            self.policy.learn(item, Feedback(item.experts, label, record))
        return record.choice_correct

    def _reassess(self, item: Item) -> None:
        chosen = int(item.record.chosen)
        log_odds = self.policy.reassess(item, item.experts[chosen] if chosen >= 0 else None)
        if log_odds is not None and not math.isnan(log_odds):
            item.record.belief = _finite(log_odds)

    def _number_of(self, prediction: Key) -> float:
        if self._class_numbers:
            return self._class_numbers.get(prediction, math.nan)
        return prediction_hash(prediction)

    def _record_choice(self, item: Item, choice: Choice | str) -> None:
        if isinstance(choice, str):
            choice = Choice(choice)
        elif not isinstance(choice, Choice):
            raise self._fault(
                f"selected {choice!r}, which is neither an expert's name nor a Choice"
            )
        expert, prediction, log_odds = choice
        belief = math.nan if log_odds is None else _finite(log_odds)
        if expert is not None:
            if expert not in item.answers:
                raise self._fault(f"selected {expert!r}, which gave no answer")
            item.record.chosen = self._places[expert]
        elif prediction is not None and prediction in self._class_numbers:
            item.record.answer = self._class_numbers[prediction]
            if math.isnan(belief):
                belief = 0.0  # no expert's confidence can stand in, so p_correct is the base rate
        else:
            raise self._fault(f"selected no expert, and {prediction!r} is not among the classes")
        item.record.belief = belief

    def _fault(self, deed: str) -> MetasenseError:
        return MetasenseError(f"The policy {self.policy.name} {deed}.")


def prediction_hash(prediction: Key) -> int:
    """What the core knows a prediction by, where there are no classes to number it."""
    return zlib.crc32(str(prediction).encode(errors="surrogatepass"))


def _finite(log_odds: float) -> float:
    return math.copysign(_LARGEST_LOG_ODDS, log_odds) if math.isinf(log_odds) else float(log_odds)


def checked_costs(
    experts: Sequence[str], costs: Mapping[str, float] | None
) -> dict[str, float] | None:
    """The costs of these experts alone, each a finite number from 0."""
    if costs is None:
        return None
    if not isinstance(costs, Mapping):
        raise MetasenseError(f"costs must be a dict with experts' names as keys, not {costs!r}.")
    if lacking := [name for name in experts if costs.get(name) is None]:
        raise MetasenseError(
            f"No cost is given for {', '.join(lacking[:30])}. Give one for every expert."
        )
    for name in experts:
        cost = costs[name]
        if not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
            raise MetasenseError(f"The cost of {name} must be a number from 0, not {cost!r}.")
    return {name: float(costs[name]) for name in experts}


def cost_vector(experts: Sequence[str], costs: Mapping[str, float] | None) -> Floats:
    """`checked_costs` in the experts' order, or NaN for each if there are none."""
    checked = checked_costs(experts, costs)
    return np.full(len(experts), np.nan) if checked is None else np.array(list(checked.values()))


def _check_needs(policy: type[Policy], setup: PolicySetup) -> None:
    name, costs, budget = policy.name, setup.costs, setup.settings.budget
    if issubclass(policy, Hindsight):
        raise MetasenseError(f"{name} needs hindsight, so it runs in a replay only.")
    if policy.needs_probabilities and not setup.classes:
        raise MetasenseError(f"{name} combines probabilities, so it needs their classes.")
    if "budget" not in policy.uses_settings or (budget is None and not policy.needs_budget):
        return
    if costs is None:
        raise MetasenseError(f"{name} needs each expert's cost, as costs.")
    if budget is None:
        raise MetasenseError(f"{name} needs a budget: the most that an item costs on average.")
    cheapest = min(costs, key=costs.__getitem__)
    if budget < costs[cheapest]:
        raise MetasenseError(
            f"A budget of {budget:g} cannot pay for even {cheapest}, "
            f"which costs {costs[cheapest]:g}."
        )
