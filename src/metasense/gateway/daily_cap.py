"""A cap on the dollars of each day, which holds while calls overlap."""

import asyncio
import json
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from metasense.endpoints.reply import Reply
from metasense.endpoints.spending import Prices
from metasense.gateway.state import now
from metasense.selection.failures import NotCalledError

Completed = tuple[dict[str, Any], Reply]
# `collect` lets a model's first call fly alone. Here, one that hangs would hold up all callers.
_TOKENS_OF_A_FIRST_REPLY = 4096
log = logging.getLogger(__name__)


class CapReachedError(NotCalledError):
    """No further call to an endpoint with a price may start today."""


class DailyCap:
    """The rule is that of `collect`'s cap, in endpoints/spending.py, for asyncio.

    Args:
        cap: In dollars, or None.
        recorded: What the journal has for a day, from all replicas.
    """

    def __init__(self, cap: float | None, recorded: Callable[[str], float]) -> None:
        self.cap, self._recorded = cap, recorded
        self._unrecorded: defaultdict[str, float] = defaultdict(float)  # by day
        self._calls_being_recorded = 0
        self._reserved: list[float] = []
        self._dearest: dict[tuple[str, Prices], float] = {}
        self._changed = asyncio.Event()
        self._warned_on = ""

    @property
    def spent(self) -> float:
        """Today."""
        return self._recorded(today()) + self._unrecorded.get(today(), 0.0)

    async def pay_for(
        self,
        call: Callable[[], Awaitable[Completed]],
        body: dict[str, Any],
        prices: Prices | None,
        bill: list[tuple[str, float]],
    ) -> Completed:
        """Make the call once the cap has room for it, and add its day and dollars to `bill`."""
        if prices is None or prices == Prices(0, 0):
            return await call()
        model = (body["model"], prices)
        expected = prices.most_for(body) or self._dearest.get(model)
        reserved = expected or prices.of_tokens(len(json.dumps(body)), _TOKENS_OF_A_FIRST_REPLY)
        await self._reserve(reserved)
        try:
            completion, reply = await call()
            dollars = dollars_of(completion, reply, body, prices)
            self._dearest[model] = max(dollars, self._dearest.get(model, 0))
            self._unrecorded[today()] += dollars
            bill.append((today(), dollars))
            return completion, reply
        finally:
            self._reserved.remove(reserved)
            self._changed.set()

    @contextmanager
    def recording(self, bill: list[tuple[str, float]]) -> Iterator[None]:
        """Around its writing to the journal. A bill that never gets there goes on counting here."""
        n_calls = len(bill)
        self._calls_being_recorded += n_calls
        try:
            yield
            for day, dollars in bill:
                self._unrecorded[day] = max(self._unrecorded[day] - dollars, 0.0)
        finally:
            self._calls_being_recorded -= n_calls
            self._changed.set()

    async def _reserve(self, most: float) -> None:
        while True:
            spent = self.spent
            total = spent + sum(self._reserved) + most
            if self.cap is not None and spent >= self.cap:
                # A call that is being recorded may count twice, so no one is refused for it.
                if not self._calls_being_recorded:
                    self._warn_once_a_day()
                    raise CapReachedError
            elif self.cap is None or not self._reserved or total <= self.cap:
                self._reserved.append(most)
                return
            self._changed.clear()
            await self._changed.wait()

    def _warn_once_a_day(self) -> None:
        if self._warned_on != today():
            self._warned_on = today()
            log.warning("Today's cap of $%g is spent. Only free endpoints are called.", self.cap)


def dollars_of(
    completion: dict[str, Any], reply: Reply, body: dict[str, Any], prices: Prices
) -> float:
    """Where a server does not count tokens, each byte counts as one, which errs high."""
    if (dollars := prices.of_reply(reply)) is not None:
        return dollars
    written = json.dumps(completion["choices"][0].get("message"))
    return prices.of_tokens(len(json.dumps(body)), len(written))


def today() -> str:
    return now()[:10]
