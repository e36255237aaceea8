"""The live arbiter, for users' own programs."""

import inspect
import math
import os
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from metasense.errors import MetasenseError
from metasense.files import write_text
from metasense.selection import stored
from metasense.selection.abstention import Abstention, FixedThreshold, MaxError, abstention_from
from metasense.selection.answers import (
    Answer,
    Decision,
    Key,
    as_key,
    distinct_keys,
    expert_names,
)
from metasense.selection.concurrent_calls import ConcurrentCalls
from metasense.selection.dispatch import Dispatcher, OpenItem
from metasense.selection.engine import Engine, checked_costs
from metasense.selection.failures import Failures, NoAnswerError, described
from metasense.selection.grading import MAPPINGS, as_outcome, outcomes_of
from metasense.selection.input_features import checked_input
from metasense.selection.pending import Pending
from metasense.selection.policies import DEFAULT_POLICY, PolicyLike, policy_class
from metasense.selection.policy import Item, Policy, PolicySetup
from metasense.selection.settings import PolicySettings, RunSettings
from metasense.selection.widening import widened_engine, widened_item
from metasense.settings import settings_from

if TYPE_CHECKING:
    from metasense.trials.matrix import AnswerMatrix
    from metasense.trials.reading import Source

Given: TypeAlias = Answer | float | None


class _ArbiterSettings(PolicySettings):
    abstain_below: float = Field(0.0, ge=0, le=1)
    max_pending: int = Field(10_000, ge=1)
    confidence_kind: Literal["probability", "rating"] = "probability"


class Arbiter:
    """Chooses among experts' answers, and learns from feedback. Threads may share one.

    Args:
        experts: Their names.
        policy: A built-in policy's name, or a subclass of `Policy`.
        classes: What the answers' `probabilities` are of. With these, every answer needs them.
        costs: The usual cost of a call to each expert.
        max_error: Abstain so as to hold the error among the answers given to this share.
            docs/abstention.md states the guarantee.
        abstention: A rule for when to abstain, in place of `abstain_below` or `max_error`.
        **settings: Such as `abstain_below`, `budget` and `feedback`. docs/selection.md lists them.
    """

    def __init__(
        self,
        experts: Sequence[str],
        *,
        policy: PolicyLike = DEFAULT_POLICY,
        classes: Sequence[Key] = (),
        costs: Mapping[str, float] | None = None,
        max_error: float | None = None,
        abstention: Abstention | None = None,
        **settings: Any,
    ) -> None:
        names = expert_names(experts)
        self._settings = settings_from(_ArbiterSettings, **settings)
        self._abstention = abstention_from(abstention, self._settings.abstain_below, max_error)
        setup = PolicySetup(
            experts=names,
            classes=distinct_keys(classes, "classes"),
            costs=checked_costs(names, costs),
            ratings=self._settings.confidence_kind == "rating",
            settings=self._settings,
        )
        self._engine = Engine(policy_class(policy), setup)
        self._dispatcher = Dispatcher(self._engine)
        self._pending = Pending(self._settings.max_pending)
        self._lock = threading.Lock()

    @property
    def experts(self) -> tuple[str, ...]:
        """Their names, without those that are retired."""
        retired = self._dispatcher.retired
        return tuple(name for name in self._engine.setup.experts if name not in retired)

    @property
    def classes(self) -> tuple[Key, ...]:
        """What each answer's `probabilities` must be of. Empty if answers have none."""
        return self._engine.setup.classes

    @property
    def runs_every_expert(self) -> bool:
        """Whether the policy asks all the experts on every item, so that they can run at once."""
        return self._dispatcher.runs_every_expert

    @property
    def abstention(self) -> Abstention:
        """The rule in use. That of `max_error` shows its `excess` and `restarts`."""
        return self._abstention

    @property
    def pending(self) -> tuple[Key, ...]:
        """The items that still wait for feedback, oldest first."""
        with self._lock:
            return tuple(self._pending.items)

    @property
    def failures(self) -> dict[str, Failures]:
        """For each expert whose function has raised: `count`, `last_error` and `cool_down`."""
        with self._lock:
            return dict(self._dispatcher.cool_downs.records)

    @property
    def meta_d(self) -> dict[str, float]:
        """Each expert's recent meta-d′. NaN where it is unknown, or the policy does without."""
        with self._lock:
            of_all = self._engine.begin(None).meta_d
            return {name: of_all[name] for name in self.experts}

    def choose(
        self,
        answers: Mapping[str, Given | Callable[[], Given]],
        *,
        item: Key | None = None,
        input: str | ArrayLike | None = None,
    ) -> Decision:
        """Decide whose answer to give.

        Args:
            answers: For each expert a confidence, an `Answer`, or a function that returns one and
                is called only if the policy asks that expert. `Answer()` is an answer without a
                confidence. An expert that is absent, gives None or a NaN confidence, or raises,
                is not chosen.
            item: What `learn` will know this decision by. Items are numbered from 0 by default.
            input: The item's text or embedding, for a policy that reads it.

        Returns:
            The decision, which waits in `pending` for its feedback.

        Raises:
            MetasenseError: If no expert answers. It says what each function raised.
        """
        with self._lock:
            key, opened = self._begin(answers, item, input)
            try:
                self._ask(opened)
                return self._decide(key, opened)
            finally:
                self._dispatcher.end(opened)

    async def choose_async(
        self,
        answers: Mapping[str, Given | Callable[[], Given | Awaitable[Given]]],
        *,
        item: Key | None = None,
        input: str | ArrayLike | None = None,
    ) -> Decision:
        """`choose` for asyncio, with the same arguments and the same decision.

        A function may be async, and a plain one runs in a thread. If the policy runs every expert,
        they all run at once. Otherwise each runs when the policy asks for it.
        """
        with self._lock:
            key, opened = self._begin(answers, item, input)
        try:
            await self._ask_async(opened)
            with self._lock:
                return self._decide(key, opened)
        finally:
            with self._lock:
                self._dispatcher.end(opened)

    def learn(
        self,
        item: Decision | Key,
        *,
        correct: float | Mapping[str, float | None] | None = None,
        label: Key | None = None,
    ) -> None:
        """Give an item's feedback, once and at any later time.

        Args:
            item: The decision, or its `item`.
            correct: Whether the decision was right, or for each expert whether it was. A
                quality from 0 to 1 may stand for a bool.
            label: The right answer, which grades every expert that gave a prediction. It must be
                among the `classes`, if there are any.
        """
        key = item.item if isinstance(item, Decision) else as_key(item, "item")
        if correct is None and label is None:
            raise MetasenseError("learn needs correct or label.")
        if label is not None:
            label = as_key(label, "label")
        with self._lock:
            decided, abstained = self._pending.get(key)
            if isinstance(correct, MAPPINGS):
                self._check_names(correct, "correct")
            outcomes, outcome = outcomes_of(decided, correct, label, self._engine.setup.classes)
            del self._pending.items[key]
            self._learn(decided, abstained, outcomes, outcome, label)

    def teach(self, source: "Source", **reading: Any) -> None:
        """Learn from recorded answers, as if it had chosen on each item and been told the outcome.

        The table's other experts are left out. Each call costs its expert's usual cost, and what
        it saves of the budget meanwhile is given up, but for the policy's reserve. Other threads
        wait until it is done.

        Args:
            source: A `Trials`, or what `read_trials` takes, as for `replay_trials`.
            **reading: The keywords of `read_trials`, such as `columns` and `where`.
        """
        # Imported here, since an arbiter that only chooses needs no pandas.
        from metasense.selection.sources import read_matrix
        from metasense.selection.teaching import fitted_to, teach

        if self.classes:
            reading.setdefault("classes", self.classes)
        matrix = read_matrix(source, None, None, **reading)
        with self._lock:
            matrix = fitted_to(matrix, self._engine.setup, self.experts)
            teach(self._engine, self._abstention, matrix, np.ones(len(matrix), bool))

    def add_expert(self, name: str, *, cost: float | None = None) -> None:
        """Take on an expert. The others keep what was learned, and pending items still wait.

        Args:
            name: A new name, or that of a retired expert, who comes back as it was.
            cost: The usual cost of a call to a new expert, if the others have costs.
        """
        with self._lock:
            setup = self._engine.setup
            if name in self._dispatcher.retired:
                if cost is not None and cost != (setup.costs or {}).get(name):
                    raise MetasenseError(f"{name} comes back at its old cost, so give none.")
                self._dispatcher.retired.remove(name)
                return
            if setup.costs is None and cost is not None:
                raise MetasenseError(f"The other experts have no costs, so {name} takes none.")
            names = expert_names([*setup.experts, name])
            costs: Any = setup.costs and setup.costs | {name: cost}
            wider = replace(setup, experts=names, costs=checked_costs(names, costs))
            engine = widened_engine(self._engine, wider)
            self._engine = self._dispatcher.engine = engine
            for key, (item, abstained) in self._pending.items.items():
                self._pending.items[key] = (widened_item(item, engine), abstained)
            for opened in self._dispatcher.open_items:
                opened.item = widened_item(opened.item, engine)

    def retire_expert(self, name: str) -> None:
        """Never run or choose this expert again, until `add_expert` brings it back.

        Its pending items can still be learned, and an answer given for it is ignored.
        """
        with self._lock:
            self._check_names({name: None}, "name")
            self._dispatcher.retire(name)

    def set_budget(self, budget: float | None) -> None:
        """Change the budget. What was learned stays, and savings beyond the reserve are given up.

        Args:
            budget: The most that an item may cost on average from now on. None lifts the limit,
                for a policy that can do without one.
        """
        with self._lock:
            old = self._engine
            if "budget" not in old.policy.uses_settings:
                raise MetasenseError(f"The policy {old.policy.name} takes no budget.")
            values = self._settings.model_dump() | {"budget": budget}
            settings = settings_from(_ArbiterSettings, **values)
            engine = Engine(type(old.policy), replace(old.setup, settings=settings))
            engine.compiled.restore(old.compiled.state())
            engine.policy.restore(stored.state_of(old.policy))
            engine.policy.limit_savings()
            self._dispatcher.change_budget(engine)
            self._engine, self._settings = engine, settings

    def to_json(self) -> str:
        """The arbiter as JSON: its arguments, all that it has learned, and the pending items."""
        with self._lock:
            setup, rule = self._engine.setup, self._abstention
            arguments = {
                "experts": setup.experts,
                "policy": self._engine.policy.name,
                "classes": setup.classes,
                "costs": setup.costs,
                **self._settings.model_dump(),
            }
            if type(rule) is FixedThreshold:
                arguments["abstain_below"] = rule.threshold
            elif type(rule) is MaxError:
                arguments["max_error"] = rule.target
            else:
                arguments["abstention"] = rule.name
            states = {
                "engine": self._engine.compiled.state(),
                "policy": stored.state_of(self._engine.policy),
                "abstention": stored.state_of(rule),
                "retired": sorted(self._dispatcher.retired),
                "numbers_given": self._pending.numbers_given,
            }
            pending = dict(self._pending.items)
        return stored.to_json(arguments, states, pending)

    @classmethod
    def from_json(
        cls,
        text: str | bytes,
        *,
        policy: type[Policy] | None = None,
        abstention: Abstention | None = None,
    ) -> Self:
        """The arbiter that `to_json` described. It goes on exactly as that one would.

        The text only names a policy or a rule of your own, and no code is ever loaded from it.

        Args:
            text: What `to_json` gave, in this release or an earlier one.
            policy: The class, if the arbiter had a policy of your own.
            abstention: A new instance, if it had an abstention rule of your own.
        """
        return cls._restored(text, "The arbiter", policy, abstention)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_json` to a file. A reader sees the old file or the new one, whole."""
        try:
            write_text(Path(path), self.to_json())
        except OSError as error:
            raise MetasenseError(f"{path}: {error.strerror}.") from error

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        policy: type[Policy] | None = None,
        abstention: Abstention | None = None,
    ) -> Self:
        """The arbiter that `save` wrote to `path`. `from_json` explains the other arguments."""
        try:
            text = Path(path).read_bytes()
        except OSError as error:
            raise MetasenseError(f"{path}: {error.strerror}.") from error
        return cls._restored(text, str(path), policy, abstention)

    @classmethod
    def _restored(
        cls,
        text: str | bytes,
        title: str,
        policy: type[Policy] | None,
        abstention: Abstention | None,
    ) -> Self:
        with stored.blaming_file(title):
            arguments, learned = stored.from_json(text)
            name = arguments.get("policy", DEFAULT_POLICY)
            arguments["policy"] = stored.saved_policy(name, policy)
            stored.check_saved_abstention(arguments.pop("abstention", None), abstention)
            arbiter = cls(**arguments, abstention=abstention)
            engine = arbiter._engine
            engine.compiled.restore(learned["engine"])
            engine.policy.restore(learned["policy"])
            arbiter._abstention.restore(learned["abstention"])
            arbiter._dispatcher.retired.update(learned.get("retired", ()))
            pending = arbiter._pending
            pending.numbers_given = learned.get("numbers_given", False)
            for entry in learned["pending"]:
                pending.items[entry["item"]] = stored.pending_item(entry, engine.begin(None))
        return arbiter

    def _begin(
        self, answers: Mapping[str, Any], item: Key | None, input: Any
    ) -> tuple[Key | None, OpenItem]:
        """Check the arguments before any expert is paid for."""
        self._check_names(answers, "answers")
        input = checked_input(input)
        key = None if item is None else as_key(item, "item")
        if key is not None:
            self._pending.check_free(key)
            self._pending.numbers_given |= isinstance(key, int)
        return key, self._dispatcher.begin(answers, input)

    def _ask(self, opened: OpenItem) -> None:
        """Run the experts that the policy wants. The caller holds the lock."""
        dispatcher = self._dispatcher
        while (expert := dispatcher.next_expert(opened)) is not None:
            given = opened.given.get(expert)
            if callable(given):
                dispatcher.tell_result(opened, expert, self._call_unlocked(given))
            else:
                dispatcher.tell(opened, expert, given)

    async def _ask_async(self, opened: OpenItem) -> None:
        """The same for asyncio. The caller does not hold the lock."""
        dispatcher, calls = self._dispatcher, ConcurrentCalls(opened.given)
        try:
            if self.runs_every_expert:
                for name in self.experts:
                    if callable(opened.given.get(name)) and name not in opened.resting:
                        calls.start(name)
            while True:
                with self._lock:
                    expert = dispatcher.next_expert(opened)
                    if expert is None:
                        return
                    if not callable(given := opened.given.get(expert)):
                        dispatcher.tell(opened, expert, given)
                        continue
                result = await calls.start(expert)
                with self._lock:
                    dispatcher.tell_result(opened, expert, result)
        finally:
            calls.cancel()

    def _call_unlocked(self, run_expert: Callable[[], Given]) -> Given | Exception:
        """An expert may take long, and other threads go on meanwhile."""
        self._lock.release()
        try:
            result = run_expert()
        except Exception as error:  # users' code may raise anything
            return error
        finally:
            self._lock.acquire()
        if inspect.iscoroutine(result):
            result.close()
            raise MetasenseError("An expert's function is async, so use choose_async.")
        return result

    def _decide(self, key: Key | None, opened: OpenItem) -> Decision:
        if key is None:
            key = self._automatic_key()
        self._pending.check_free(key)  # another thread may have taken it meanwhile
        decision = self._select(key, opened)
        self._pending.add(key, opened.item, decision.abstained)
        return decision

    def _automatic_key(self) -> int:
        return self._pending.automatic_key(int(self._engine.compiled.arrays["decided"][0]))

    def _select(self, key: Key, opened: OpenItem) -> Decision:
        engine, item = self._engine, opened.item
        engine.decide(item)
        if not item.answers:
            raised = [f" {name} raised {described(e)}." for name, e in opened.errors.items()]
            raise NoAnswerError(
                f"None of the experts asked gave an answer to item {key!r}.{''.join(raised)}"
            ) from next(reversed(opened.errors.values()), None)
        record = item.record
        abstained = bool(self._abstention.abstains(record.p_correct))
        if record.chosen >= 0:
            expert = item.experts[int(record.chosen)]
            prediction = item.answers[expert].prediction
        else:
            expert = None
            prediction = engine.setup.classes[int(record.answer)]
        failed = tuple(opened.errors)
        return Decision(
            key, expert, prediction, record.p_correct, abstained, opened.asked, item.cost, failed
        )

    def _learn(
        self, item: Item, abstained: bool, outcomes: list[float], outcome: float, label: Key | None
    ) -> None:
        outcome = self._engine.learn(item, outcomes, outcome, label)
        if not math.isnan(outcome):
            self._abstention.learn(item.record.p_correct, abstained, as_outcome(outcome))

    def _check_names(self, by_expert: Mapping[str, Any], what: str) -> None:
        if not isinstance(by_expert, MAPPINGS):
            raise MetasenseError(f"{what} must be a dict with experts' names as its keys.")
        known = self._engine.setup.experts
        for name in by_expert:
            if name not in known:
                raise MetasenseError(
                    f"There is no expert {name!r}. They are {', '.join(self.experts)}."
                )


def taught_arbiter(
    matrix: "AnswerMatrix",
    policy: PolicyLike,
    settings: RunSettings,
    max_error: float | None = None,
) -> Arbiter:
    """The arbiter that a replay with these settings ends with, once its late labels have come."""
    from metasense.selection.runs import labelled_items
    from metasense.selection.teaching import teach

    arbiter = Arbiter(
        matrix.experts,
        policy=policy,
        classes=matrix.classes,
        costs=matrix.costs,
        max_error=max_error,
        confidence_kind="rating" if matrix.ratings and matrix.has_confidence else "probability",
        **settings.model_dump(include=set(PolicySettings.model_fields)),
    )
    labelled = labelled_items(len(matrix), settings)
    teach(arbiter._engine, arbiter._abstention, matrix, labelled, settings.delay)
    return arbiter
