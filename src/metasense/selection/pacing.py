"""Spend a budget on the items where it gains most."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Bools, Floats

_RECENT_ITEMS = 200
_ITEMS_BETWEEN_PRICES = 20
# Savings above the reserve are spent over this many items. The reserve, in calls to the dearest
# expert, lets a few hard items in a row be paid for.
_HORIZON, _RESERVE = 100, 3
# In outcome for each difference between the dearest and the cheapest cost.
_LOWEST_PRICE, _HIGHEST_PRICE, _BISECTIONS = 1e-4, 1e5, 14


class Pacer:
    """Keeps a price on cost, such that taking the best value less price × cost spends the budget.

    Args:
        costs: Each expert's usual cost.
        budget: The most that an item may cost on average.
    """

    def __init__(self, costs: Floats, budget: float) -> None:
        self._costs, self._budget = costs, budget
        self._recent = np.zeros((len(costs), _RECENT_ITEMS), np.float32)  # a ring of values
        self._n_items, self._saved, self._price = np.zeros(1), np.zeros(1), np.zeros(1)

    def shared_arrays(self) -> dict[str, NDArray[Any]]:
        """Views of its state, but for what is one expert's."""
        return {"pace.items": self._n_items, "pace.saved": self._saved, "pace.price": self._price}

    def arrays_of(self, expert: int) -> dict[str, NDArray[Any]]:
        """Views of the state of the expert at this place."""
        return {"pace.recent_values": self._recent[expert]}

    def net_values(self, values: Floats) -> Floats:
        """Each expert's value on an item, less the price of running it."""
        return values - self._price * self._costs

    def affordable(self, spent: float) -> Bools:
        """Who can run on an item that has cost this much. The first call may be the cheapest."""
        left = self._saved[0] + self._budget - spent
        return self._costs <= (left if spent else max(left, self._costs.min()))

    def pay(self, cost: float) -> None:
        """Count an item against the budget."""
        most_saved = (_RESERVE + _HORIZON) * self._costs.max()
        self._saved[0] = min(self._saved[0] + self._budget - cost, most_saved)

    def limit_savings(self) -> None:
        """Keep no more than the reserve, and set the price for that."""
        self._saved[0] = min(self._saved[0], _RESERVE * self._costs.max())
        if n_items := int(self._n_items[0]):
            self._price[0] = self._lowest_price(self._recent[:, :n_items].T.astype(float))

    def observe(self, values: Floats) -> None:
        """Take each expert's value on an item as a sample of the items to come."""
        n_items = int(self._n_items[0])
        self._recent[:, n_items % _RECENT_ITEMS] = values
        self._n_items += 1
        if n_items % _ITEMS_BETWEEN_PRICES == 0:
            self._price[0] = self._lowest_price(self._recent[:, : n_items + 1].T.astype(float))

    def _lowest_price(self, recent: Floats) -> float:
        """The lowest at which the recent items would have cost no more than may be spent now."""
        spare = self._saved[0] - _RESERVE * self._costs.max()
        allowed = self._budget + max(spare / _HORIZON, (self._costs.min() - self._budget) / 2)

        def is_enough(price: float) -> bool:
            chosen = (recent - price * self._costs).argmax(axis=1)
            return self._costs[chosen].mean() <= allowed

        spread = np.ptp(self._costs)
        if not spread or is_enough(0):
            return 0.0
        low, high = _LOWEST_PRICE / spread, _HIGHEST_PRICE / spread
        for _ in range(_BISECTIONS):
            middle = (low * high) ** 0.5
            low, high = (low, middle) if is_enough(middle) else (middle, high)
        return high
