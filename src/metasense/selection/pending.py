"""The decisions that wait for their feedback, and what each is called."""

from collections import OrderedDict
from typing import TypeAlias

from metasense.errors import MetasenseError
from metasense.selection.answers import Key
from metasense.selection.policy import Item

# An item whose feedback has not come, and whether the arbiter abstained on it.
PendingItem: TypeAlias = tuple[Item, bool]


class Pending:
    """At most `limit` items, oldest first.

    Attributes:
        items: By their keys.
        numbers_given: Whether a caller has ever named an item by a whole number.
    """

    def __init__(self, limit: int) -> None:
        self.items: OrderedDict[Key, PendingItem] = OrderedDict()
        self.numbers_given = False
        self._limit = limit

    def check_free(self, key: Key) -> None:
        if key in self.items:
            raise MetasenseError(f"Item {key!r} is already waiting for its feedback.")

    def automatic_key(self, n_decided: int) -> int:
        """The count so far. Once the caller gives numbers too, ours keep clear below 0."""
        key = -n_decided - 1 if self.numbers_given else n_decided
        while key in self.items:
            key -= 1
        return key

    def add(self, key: Key, item: Item, abstained: bool) -> None:
        self.items[key] = (item, abstained)
        if len(self.items) > self._limit:
            self.items.popitem(last=False)

    def get(self, key: Key) -> PendingItem:
        if key not in self.items:
            raise MetasenseError(
                f"Item {key!r} is not waiting for feedback. It was never decided, has had its "
                f"feedback, or is older than max_pending ({self._limit}) allows."
            )
        return self.items[key]
