"""Experts whose functions raise: what happened, and how long to leave each alone."""

import logging
from dataclasses import dataclass, replace

from metasense.errors import MetasenseError, first_line

LONGEST_COOL_DOWN = 128  # items
log = logging.getLogger(__name__)


class NoAnswerError(MetasenseError):
    """No expert answered an item. Its cause is the last exception, if a function raised one."""


class NotCalledError(Exception):
    """An expert's function passes on this item. That costs nothing, and starts no cool-down."""


class FailedCall(Exception):
    """An expert's function failed, and that was not billed."""


@dataclass(frozen=True)
class Failures:
    """The record of an expert whose function has raised.

    Attributes:
        count: How often it has.
        last_error: The latest exception's type and message.
        cool_down: For how many more items it is left out.
    """

    count: int
    last_error: str
    cool_down: int


class CoolDowns:
    """After a raise, an expert sits out one item. That doubles with each retry that fails."""

    def __init__(self) -> None:
        self.records: dict[str, Failures] = {}
        self._spans: dict[str, int] = {}  # of the experts that have not answered since they raised

    def start_item(self) -> list[str]:
        """The experts that sit out the item that now begins."""
        resting = [name for name in self._spans if self.records[name].cool_down]
        for name in resting:
            record = self.records[name]
            self.records[name] = replace(record, cool_down=record.cool_down - 1)
        return resting

    def failed(self, expert: str, error: Exception) -> None:
        """Count a raise, and start a cool-down."""
        earlier = self.records.get(expert, Failures(0, "", 0))
        cause, cool_down = described(error), earlier.cool_down
        # A call that fails while its expert is cooling down adds nothing to the wait.
        if not cool_down:
            cool_down = min(2 * self._spans.get(expert, 0), LONGEST_COOL_DOWN) or 1
            self._spans[expert] = cool_down
            log.warning("%s raised %s. Items that it sits out: %d.", expert, cause, cool_down)
        self.records[expert] = Failures(earlier.count + 1, cause, cool_down)

    def returned(self, expert: str) -> None:
        """Its function has not raised this time, which ends any cool-down."""
        if self._spans.pop(expert, None):
            self.records[expert] = replace(self.records[expert], cool_down=0)


def described(error: Exception) -> str:
    """Its type, and the first line of its message if it has one."""
    kind = type(error).__name__
    return f"{kind}: {first_line(error)}" if str(error).strip() else kind
