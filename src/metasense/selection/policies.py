"""The built-in policies. Those that can run live are C++, in core/policies, but for the router."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from ctypes import addressof, byref
from typing import Any, ClassVar, TypeAlias

import numpy as np

from metasense.arrays import Bools, Floats, Indices
from metasense.errors import MetasenseError
from metasense.selection.bindings import CoreObject, core, core_settings
from metasense.selection.policy import Choice, Feedback, Item, Policy, PolicySetup
from metasense.selection.router import Router
from metasense.selection.settings import RunSettings
from metasense.selection.stored_cascade import is_earlier_cascade, migrated_cascade

# A built-in policy's name, or any policy's class.
PolicyLike: TypeAlias = str | type[Policy]
DEFAULT_POLICY = "metacognitive"
_LEARNING = ("feedback", "delay", "labelled")
_WINDOWS = ("window", "update_every")
# As in core/policies/cascade.hpp: in calls to the dearest expert, and in items' budgets.
_RESERVED_CALLS, _LARGEST_RESERVE = 10, 30


class CompiledPolicy(Policy):
    """A policy whose steps run in the core. It reads and writes each item's `record`.

    Attributes:
        core_name: Its name in core/make_policy.hpp.
        uses_probabilities: Whether it reads the answers' probabilities, where there are any.
    """

    core_name: ClassVar[str]
    uses_probabilities: ClassVar[bool] = False

    def __init__(self, setup: PolicySetup) -> None:
        super().__init__(setup)
        self._core = library = core()
        n_classes = len(setup.classes) if self.uses_probabilities else 0
        settings = core_settings(type(self), setup, n_classes)
        handle = library.policy_create(self.core_name.encode(), byref(settings))
        self.compiled = CoreObject(
            handle, library.policy_destroy, library.policy_state, setup.experts
        )

    def select(self, item: Item) -> Choice:
        self._core.policy_select(self.compiled.handle, item.address)
        record = item.record
        if record.chosen >= 0:
            return Choice(item.experts[int(record.chosen)], None, record.belief)
        return Choice(None, self.setup.classes[int(record.answer)], record.belief)

    def reassess(self, item: Item, expert: str | None) -> float:
        self._core.policy_reassess(self.compiled.handle, item.address)
        return item.record.belief

    def learn(self, item: Item, feedback: Feedback) -> None:
        self._core.policy_learn(self.compiled.handle, item.address, addressof(feedback.record))

    def state(self) -> dict[str, Any]:
        return self.compiled.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self.compiled.restore(state)


class MetacognitiveWithoutMetaD(CompiledPolicy):
    name = "metacognitive_no_metad"
    core_name = "metacognitive"
    uses_settings = (*_LEARNING, "memory")
    uses_probabilities = True


class Metacognitive(CompiledPolicy):
    name = core_name = "metacognitive"
    uses_settings = (*MetacognitiveWithoutMetaD.uses_settings, *_WINDOWS)
    uses_probabilities = True
    uses_meta_d = True


class LinUCBWithoutMetaD(CompiledPolicy):
    name = "linucb_no_metad"
    core_name = "linucb"
    uses_settings = (*_LEARNING, "alpha")
    default_feedback = "paper"
    needs_confidence = True


class LinUCB(CompiledPolicy):
    name = core_name = "linucb"
    uses_settings = (*LinUCBWithoutMetaD.uses_settings, *_WINDOWS)
    default_feedback = "paper"
    needs_confidence = True
    uses_meta_d = True


class LinTSWithoutMetaD(CompiledPolicy):
    name = "lints_no_metad"
    core_name = "lints"
    uses_settings = (*_LEARNING, "sigma", "epsilon", "seed")
    default_feedback = "paper"
    needs_confidence = True


class LinTS(CompiledPolicy):
    name = core_name = "lints"
    uses_settings = (*LinTSWithoutMetaD.uses_settings, *_WINDOWS)
    default_feedback = "paper"
    needs_confidence = True
    uses_meta_d = True


class Cascade(CompiledPolicy):
    """The one compiled policy that does not run every expert."""

    name = core_name = "cascade"
    uses_settings = (*_LEARNING, "memory", "budget", "seed")

    def next_expert(self, item: Item) -> str | None:
        place = self._core.policy_next_expert(self.compiled.handle, item.address)
        return item.experts[place] if place >= 0 else None

    def pay(self, item: Item) -> None:
        self._core.policy_pay(self.compiled.handle, item.address)

    def limit_savings(self) -> None:
        costs, budget = self.setup.costs, self.setup.settings.budget
        assert costs is not None
        assert budget is not None
        reserve = min(_RESERVED_CALLS * max(costs.values()), _LARGEST_RESERVE * budget)
        saved = self.compiled.arrays["cascade.saved"]
        saved[0] = min(saved[0], reserve)

    def restore(self, state: Mapping[str, Any]) -> None:
        if is_earlier_cascade(state):
            state = migrated_cascade(state, self.state(), len(self.setup.experts))
        super().restore(state)


class Fusion(CompiledPolicy):
    name = core_name = "fusion"
    uses_settings = (*_LEARNING, "memory")
    needs_probabilities = uses_probabilities = True


class AdaptedSingle(CompiledPolicy):
    name = core_name = "adapted_single"
    uses_settings = (*_LEARNING, "memory", "window")
    needs_probabilities = uses_probabilities = True


class Averaging(CompiledPolicy):
    name = core_name = "averaging"
    uses_settings = ()
    needs_probabilities = uses_probabilities = True


class Ridge(CompiledPolicy):
    name = core_name = "ridge"
    uses_settings = _LEARNING


class RecentAccuracy(CompiledPolicy):
    name = core_name = "recent_accuracy"
    uses_settings = (*_LEARNING, "window")


class HighestConfidence(CompiledPolicy):
    name = core_name = "highest_confidence"
    uses_settings = ()
    needs_confidence = True


class RandomExpert(CompiledPolicy):
    name = core_name = "random"
    uses_settings = ("seed",)


class Hindsight(Policy):
    """A baseline that sees all the outcomes before it chooses. It is never instantiated."""

    uses_settings = ()

    @staticmethod
    @abstractmethod
    def choose_all(answered: Bools, outcomes: Floats, best_expert: int) -> Indices:
        """An expert for each item. Both arrays are (items, experts). An unknown outcome is 0."""


class BestSingle(Hindsight):
    name = "best_single"

    @staticmethod
    def choose_all(answered: Bools, outcomes: Floats, best_expert: int) -> Indices:
        return np.full(len(answered), best_expert, dtype=np.intp)


class Oracle(Hindsight):
    name = "oracle"

    @staticmethod
    def choose_all(answered: Bools, outcomes: Floats, best_expert: int) -> Indices:
        return np.where(outcomes.any(axis=1), outcomes.argmax(axis=1), answered.argmax(axis=1))


_BUILT_IN: tuple[type[Policy], ...] = (
    *(Metacognitive, LinUCB, LinTS),
    *(MetacognitiveWithoutMetaD, LinUCBWithoutMetaD, LinTSWithoutMetaD),
    *(Cascade, Router, Fusion, AdaptedSingle, Averaging),
    *(Ridge, RecentAccuracy, HighestConfidence, RandomExpert),
    *(BestSingle, Oracle),
)
POLICIES = {policy.name: policy for policy in _BUILT_IN}


def is_reference(text: str) -> bool:
    """Whether this names a user's class, as FILE.py:CLASS or MODULE:CLASS."""
    return ":" in text


def policy_class(policy: object) -> type[Policy]:
    """The built-in policy of this name, or this class if it is fit to run. No file is loaded."""
    if isinstance(policy, str):
        if policy not in POLICIES:
            raise MetasenseError(f"There is no policy {policy!r}. They are {', '.join(POLICIES)}.")
        return POLICIES[policy]
    if isinstance(policy, Policy):
        raise MetasenseError(f"Give the class {type(policy).__name__}, not an instance of it.")
    if not (isinstance(policy, type) and issubclass(policy, Policy)):
        raise MetasenseError(
            f"A policy is a name, or a subclass of metasense.selection.Policy, not {policy!r}."
        )
    if policy not in _BUILT_IN:
        _check_own_class(policy)
    return policy


def _check_own_class(policy: type[Policy]) -> None:
    name = policy.name
    if not (isinstance(name, str) and name) or name in (*POLICIES, "all"):
        raise MetasenseError(f"{policy.__name__} needs a name of its own, not {name!r}.")
    if inspect.isabstract(policy):
        raise MetasenseError(f"The policy {name} must define {min(policy.__abstractmethods__)}.")
    known = RunSettings.model_fields
    if isinstance(policy.uses_settings, str) or set(policy.uses_settings) - known.keys():
        raise MetasenseError(f"uses_settings of {name} must list some of {', '.join(known)}.")
    if policy.default_feedback not in ("full", "chosen", "paper"):
        raise MetasenseError(f"default_feedback of {name} must be full, chosen or paper.")
