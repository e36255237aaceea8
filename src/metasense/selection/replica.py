"""An arbiter whose decisions are kept elsewhere, so that copies of it can follow one log."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from metasense.selection import stored
from metasense.selection.abstention import Abstention
from metasense.selection.answers import Decision, Key
from metasense.selection.arbiter import Arbiter
from metasense.selection.dispatch import OpenItem
from metasense.selection.failures import NoAnswerError
from metasense.selection.grading import outcomes_of
from metasense.selection.input_features import HashedText, Input, hashed
from metasense.selection.policy import Item, Policy
from metasense.selection.router import Router

# A decided item as JSON, as a saved arbiter holds one that waits for feedback.
Entry = dict[str, Any]


class Replica(Arbiter):
    """Takes `choose` in two steps: asking the experts changes nothing, and `decide` gives an entry.

    Copies that pass the same entries to `repeat` and `learn_from`, in the same order, have the
    same state. No item is added to `pending`, so memory and the saved form stay small.
    """

    @classmethod
    def restored(
        cls, text: str | bytes, title: str, policy: type[Policy] | None, rule: Abstention | None
    ) -> Self:
        """`from_json`, with what to call the text in errors."""
        return cls._restored(text, title, policy, rule)

    @property
    def policy(self) -> Policy:
        return self._engine.policy

    def check_names(self, by_expert: Mapping[str, Any], what: str) -> None:
        """Raise unless all the keys are experts."""
        self._check_names(by_expert, what)

    def is_pending(self, key: Key) -> bool:
        """Whether this item was waiting for feedback when the arbiter was saved."""
        return key in self._pending.items

    def check_feedback(self, key: Key, correct: Any, label: Key | None) -> None:
        """Raise what `learn` would, for such an item."""
        if isinstance(correct, Mapping):
            self._check_names(correct, "correct")
        outcomes_of(self._pending.get(key)[0], correct, label, self.classes)

    def automatic_key(self) -> int:
        """The number that `choose` would give the next item."""
        return self._automatic_key()

    @contextmanager
    def opened(self, answers: Mapping[str, Any], input: Any) -> Iterator[OpenItem]:
        """A new item, whose calls count against the budget until the block ends."""
        with self._lock:
            _, opened = self._begin(answers, None, input)
        try:
            yield opened
        finally:
            with self._lock:
                self._dispatcher.end(opened)

    def ask(self, opened: OpenItem) -> None:
        """Take the answers that the policy wants."""
        with self._lock:
            self._ask(opened)

    async def ask_async(self, opened: OpenItem) -> None:
        """The same, where the experts are async functions."""
        await self._ask_async(opened)

    def decide(
        self, key: Key, opened: OpenItem, *, keeps_text: bool
    ) -> tuple[Decision | None, Entry]:
        """The decision, or None if no expert answered, and the entry for the log.

        Without `keeps_text`, the entry holds no text of the input.
        """
        item = opened.item
        _forget_choice(item)  # it is decided again if the log failed to take its entry
        item.input = self._input_to_keep(item.input, keeps_text)
        with self._lock:
            try:
                decision = self._select(key, opened)
            except NoAnswerError:
                decision = None
        entry = stored.pending_entry(key, item, decision is None or decision.abstained)
        if isinstance(item.input, HashedText):
            entry["input"] = item.input.as_dict()
        return decision, entry

    def repeat(self, entry: Entry) -> None:
        """Count an item that another copy decided."""
        with self._lock:
            item, _ = self._item_of(entry)
            _forget_choice(item)
            self._engine.decide(item)

    def learn_from(
        self, entry: Entry, outcomes: Mapping[str, float], outcome: float | None, label: Key | None
    ) -> None:
        """Learn the known outcomes of an entry's experts, and that of its decision."""
        with self._lock:
            item, abstained = self._item_of(entry)
            if not item.answers:
                return
            in_order = [outcomes.get(name, math.nan) for name in item.experts]
            self._learn(item, abstained, in_order, math.nan if outcome is None else outcome, label)

    def _item_of(self, entry: Entry) -> tuple[Item, bool]:
        item, abstained = stored.pending_item(entry, self._engine.begin(None))
        if isinstance(entry["input"], dict):
            item.input = HashedText(**entry["input"])
        return item, abstained

    def _input_to_keep(self, input: Input | None, keeps_text: bool) -> Input | None:
        """The deciding copy must see no more than the others will."""
        if type(self.policy) is Router:
            return HashedText(*hashed(input)) if type(input) is str else input
        return input if keeps_text else None


def _forget_choice(item: Item) -> None:
    item.record.chosen = item.record.answer = -1
    item.record.p_correct = item.record.belief = math.nan
