"""What calls cost, and a cap on it that holds while calls overlap."""

import json
import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from metasense.endpoints.reply import Reply
from metasense.errors import MetasenseError

# A generous allowance for what a server's chat template adds to the prompt.
_TEMPLATE_TOKENS = 500


class SpendingCapError(MetasenseError):
    """No further call may start."""


@dataclass(frozen=True)
class Prices:
    """In dollars for a million tokens."""

    input: float
    output: float

    def of_reply(self, reply: Reply) -> float | None:
        if self.input == self.output == 0:
            return 0.0
        if reply.input_tokens is None or reply.output_tokens is None:
            return None
        return self.of_tokens(reply.input_tokens, reply.output_tokens)

    def most_for(self, body: Mapping[str, Any]) -> float | None:
        """The most that a request can cost, if it limits the reply. A token is a byte or more."""
        limit = body.get("max_completion_tokens") or body.get("max_tokens")
        if not isinstance(limit, int) or limit < 0:
            return None
        return self.of_tokens(len(json.dumps(body)) + _TEMPLATE_TOKENS, limit)

    def of_tokens(self, read: int, written: int) -> float:
        return (read * self.input + written * self.output) / 1e6


class Spending:
    """The dollars that this run has paid, to all of its endpoints.

    A call starts only while less than the cap is spent. It joins others in flight only if the cap
    has room for all of them, each at the most that it can cost. So only a call that flies alone
    can pass the cap. Where a request does not limit its reply, the model's dearest call so far
    stands in for that most.
    """

    def __init__(self, cap: float | None = None) -> None:
        self.cap = cap
        self.dollars = 0.0
        self._reserved: list[float] = []
        self._dearest: dict[tuple[str, Prices], float] = {}
        self._uncounted_model: str | None = None
        self._changed = threading.Condition()

    def pay_for(self, call: Callable[[], Reply], body: Mapping[str, Any], prices: Prices) -> Reply:
        """Make the call, which sends `body`, once the cap has room for it."""
        if prices == Prices(0, 0):
            return call()
        reserved = self._reserve(body, prices)
        reply = None
        try:
            reply = call()
        finally:
            self._settle(reserved, reply, body["model"], prices)
        return reply

    def _reserve(self, body: Mapping[str, Any], prices: Prices) -> float:
        most = prices.most_for(body)
        with self._changed:
            while True:
                self._check_cap()
                expected = most or self._dearest.get((body["model"], prices), math.inf)
                total = self.dollars + sum(self._reserved) + expected
                if self.cap is None or not self._reserved or total <= self.cap:
                    self._reserved.append(expected)
                    return expected
                self._changed.wait()

    def _check_cap(self) -> None:
        if self.cap is None:
            return
        if self._uncounted_model:
            raise MetasenseError(
                f"{self._uncounted_model} did not say how many tokens it used, so the spending cap "
                "cannot be kept. Run without max_dollars."
            )
        if self.dollars >= self.cap:
            raise SpendingCapError(f"This run has spent ${self.dollars:g}, of ${self.cap:g}.")

    def _settle(self, reserved: float, reply: Reply | None, model: str, prices: Prices) -> None:
        with self._changed:
            self._reserved.remove(reserved)
            dollars = prices.of_reply(reply) if reply else None
            if dollars is not None:
                self.dollars += dollars
                self._dearest[model, prices] = max(dollars, self._dearest.get((model, prices), 0))
            elif reply and not reply.refusal:
                self._uncounted_model = model
            self._changed.notify_all()
