"""Which expert a live arbiter calls next.

The policy says which it wants, as in a replay. Three things that no replay has can overrule it: a
retired expert, one that raised, and the money that other threads have already promised.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from metasense.errors import MetasenseError
from metasense.selection.answers import checked_answer
from metasense.selection.engine import Engine
from metasense.selection.failures import CoolDowns, FailedCall, NotCalledError
from metasense.selection.input_features import Input
from metasense.selection.policy import Item, asks_in_turn


@dataclass(slots=True, eq=False)
class OpenItem:
    """An item whose experts are being asked.

    Attributes:
        given: What the caller gave for each expert: an answer, or a function.
        resting: The experts whose functions are in a cool-down.
        skipped: Those that the policy wanted and that were not run. It sees no answer from them.
        errors: What the functions raised.
        overruled: Whether the policy did not get an answer that it could expect.
        overdraft: What it has spent or promised beyond one item's budget.
    """

    item: Item
    given: Mapping[str, Any]
    resting: list[str]
    skipped: list[str] = field(default_factory=list)
    errors: dict[str, Exception] = field(default_factory=dict)
    overruled: bool = False
    overdraft: float = 0.0

    @property
    def asked(self) -> tuple[str, ...]:
        """The experts that ran."""
        if not self.skipped:
            return tuple(self.item.asked)
        return tuple(name for name in self.item.asked if name not in self.skipped)


class Dispatcher:
    """Takes each item through `begin`, then `next_expert` and `tell` in turn, and then `end`.

    The caller holds the arbiter's lock for each step, and not while an expert runs.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.retired: set[str] = set()
        self.cool_downs = CoolDowns()
        self.open_items: set[OpenItem] = set()
        has_budget = "budget" in engine.policy.uses_settings
        self._budget = engine.setup.settings.budget if has_budget else None
        self._savings = 0.0  # of the items that have ended, since the burn-in

    @property
    def runs_every_expert(self) -> bool:
        """Whether the policy asks them all on every item, whatever they answer."""
        return asks_in_turn(type(self.engine.policy)) and self._budget is None

    def change_budget(self, engine: Engine) -> None:
        """Go on with an engine that differs in its budget, if that pays for an active expert."""
        budget = engine.setup.settings.budget
        active = set(engine.setup.experts) - self.retired
        if budget and min(map(self._cost_of, active)) > budget:
            raise MetasenseError(f"A budget of {budget:g} pays only for retired experts.")
        self.engine, self._budget = engine, budget
        self._savings = min(self._savings, 0.0)

    def retire(self, expert: str) -> None:
        """Leave it out of all items from now on, if another can take its place."""
        left = set(self.engine.setup.experts) - self.retired - {expert}
        if not left:
            raise MetasenseError(f"{expert} is the last expert, so it cannot be retired.")
        if self._budget and min(map(self._cost_of, left)) > self._budget:
            raise MetasenseError(f"Without {expert}, a budget of {self._budget:g} pays for none.")
        self.retired.add(expert)

    def begin(self, given: Mapping[str, Any], input: Input | None) -> OpenItem:
        item = self.engine.begin(input)
        if self.open_items:
            # Or all would share one number, with its random draws and its place in the burn-in.
            item.record.number += len(self.open_items)
        resting = [name for name in self.cool_downs.start_item() if callable(given.get(name))]
        opened = OpenItem(item, given, resting)
        self.open_items.add(opened)
        return opened

    def next_expert(self, opened: OpenItem) -> str | None:
        item = opened.item
        expert = self.engine.next_expert(item)
        while expert is not None and (expert in self.retired or expert in opened.resting):
            self._pass_over(opened, expert)
            expert = self.engine.next_expert(item)
        if expert is not None and self._budget and not self._can_pay(opened, expert):
            opened.overruled = True
            expert = None
        if expert is None and opened.overruled and not item.answers:
            expert = self._stand_in(opened)
        if expert is not None and self._budget:
            opened.overdraft = self._overdraft(item, expert)
        return expert

    def tell(self, opened: OpenItem, expert: str, given: Any) -> None:
        """Record what the caller gave for an expert."""
        setup = self.engine.setup
        usual_cost = None if setup.costs is None else setup.costs[expert]
        answer = checked_answer(expert, given, setup.classes, setup.ratings, usual_cost)
        self.engine.tell(opened.item, expert, answer)

    def tell_result(self, opened: OpenItem, expert: str, result: Any) -> None:
        """Record what an expert's function returned, or the exception that it raised."""
        if isinstance(result, NotCalledError):
            opened.given = {**opened.given, expert: None}  # so that it cannot stand in either
            self._pass_over(opened, expert)
        elif isinstance(result, Exception):
            self.cool_downs.failed(expert, result)
            opened.errors[expert] = result
            opened.overruled = True
            if isinstance(result, FailedCall):
                skip(self.engine, opened.item, expert)
            else:
                # It is paid for all the same, since a call that times out is often billed.
                self.tell(opened, expert, None)
        else:
            self.cool_downs.returned(expert)
            self.tell(opened, expert, result)

    def end(self, opened: OpenItem) -> None:
        """After the decision, or in place of it."""
        self.open_items.remove(opened)
        if self._budget and not self._in_burn_in(opened.item):
            self._savings += self._budget - (opened.item.cost or 0)

    def _pass_over(self, opened: OpenItem, expert: str) -> None:
        skip(self.engine, opened.item, expert)
        opened.skipped.append(expert)
        opened.overruled = True

    def _can_pay(self, opened: OpenItem, expert: str) -> bool:
        """A policy pays as each item ends, so it cannot see what the open ones are spending."""
        if len(self.open_items) == 1:
            return True
        promised = sum(other.overdraft for other in self.open_items if other is not opened)
        return self._overdraft(opened.item, expert) <= max(self._savings - promised, 0)

    def _overdraft(self, item: Item, expert: str) -> float:
        if self._in_burn_in(item):
            return 0.0
        return max((item.cost or 0) + self._cost_of(expert) - (self._budget or 0), 0)

    def _stand_in(self, opened: OpenItem) -> str | None:
        """The cheapest expert left, whatever the budget, and at last one that is cooling down."""
        ran = opened.asked
        left = [
            name
            for name in opened.item.experts
            if not (name in ran or name in self.retired or opened.given.get(name) is None)
        ]
        if not left:
            return None
        expert = min(left, key=lambda name: (name in opened.resting, self._cost_of(name)))
        if expert in opened.skipped:
            opened.skipped.remove(expert)
            opened.item.asked.remove(expert)
        return expert

    def _in_burn_in(self, item: Item) -> bool:
        return item.number < self.engine.setup.settings.burn_in

    def _cost_of(self, expert: str) -> float:
        costs = self.engine.setup.costs
        return 0.0 if costs is None else costs[expert]


def skip(engine: Engine, item: Item, expert: str) -> None:
    """Tell the policy that an expert gave no answer, at no cost."""
    free = None if engine.setup.costs is None else 0.0
    engine.tell(item, expert, checked_answer(expert, None, (), False, free))
