"""Notice that a gateway, or one of its endpoints, is not answering."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from pydantic import BaseModel

from metasense.monitoring.detectors.detector import Event

if TYPE_CHECKING:
    from metasense.gateway.export import Attempt

# An event takes this many failures among this many of the latest.
_OF_REQUESTS, _OF_CALLS = (10, 50), (5, 10)


class Outages(BaseModel):
    """The latest requests, and each expert's latest calls, as true where they failed."""

    requests: list[bool] = []
    calls: dict[str, list[bool]] = {}
    is_capped: bool = False

    def events(self, attempts: Iterable["Attempt"]) -> list[Event]:
        """At most one of a kind for each run and expert, so a lasting outage is told each run."""
        found: dict[tuple[str, str], Event] = {}

        def tell(kind: str, message: str, **details: str) -> None:
            event = {"kind": kind, "message": message, **details}
            found.setdefault((kind, details.get("expert", "")), event)

        for attempt in attempts:
            if attempt.is_capped and not self.is_capped:
                tell("gateway.cap-reached", f"The daily cap was spent by {attempt.time}.")
            self.is_capped = attempt.is_capped
            if attempt.is_capped:
                continue
            if count := _too_many(self.requests, not attempt.has_answer, *_OF_REQUESTS):
                message = f"{count} requests up to {attempt.time} got no answer from any expert."
                tell("gateway.requests-failed", message)
            for name in attempt.asked:
                latest = self.calls.setdefault(name, [])
                if count := _too_many(latest, name in attempt.failed, *_OF_CALLS):
                    message = f"{count} calls of {name} up to {attempt.time} failed."
                    tell("expert.calls-failed", message, expert=name)
        return list(found.values())


def _too_many(latest: list[bool], has_failed: bool, failures: int, span: int) -> str | None:
    """Adds one to `latest`. If that is too many, says how many and starts the count anew."""
    latest[:] = [*latest, has_failed][-span:]
    if sum(latest) < failures:
        return None
    count = f"{sum(latest)} of the {len(latest)}"
    latest.clear()
    return count
