"""Count one delivery: join it, update the statistics and the arbiter, and commit all at once."""

import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from metasense.files import write_text
from metasense.monitoring.joining import HAS_LABEL_FILES, Joined, join
from metasense.monitoring.ledger import Entry, Ledger
from metasense.monitoring.records import Delivery
from metasense.monitoring.settings import MonitorSettings
from metasense.monitoring.teaching import arbiter_for, teach
from metasense.monitoring.watch import Watch

ARBITER = "arbiter.json"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    """A delivery's effects, which are not yet in the ledger."""

    name: str
    joined: Joined
    state: dict[str, str]
    messages: list[tuple[str, Any]]

    @property
    def new_items(self) -> int:
        return sum(arrival.is_new for arrival in self.joined.arrivals)

    def commit(self, ledger: Ledger, entry: Entry | None, state: Mapping[str, str]) -> None:
        """With the file's entry or the journal's position, so that it counts exactly once."""
        ledger.commit(entry, {**self.state, **state}, self.messages, self.joined.changed)
        parts = {
            "new items": self.new_items,
            "labelled": sum(bool(arrival.outcomes) for arrival in self.joined.arrivals),
            "labels waiting for traffic": sum(not r.answers for r in self.joined.changed),
            "seen before": self.joined.repeated,
        }
        if said := ", ".join(f"{n:,} {what}" for what, n in parts.items() if n):
            log.info("Counted %s: %s.", self.name, said)


def count(
    name: str,
    delivery: Delivery,
    watch: Watch,
    ledger: Ledger,
    settings: MonitorSettings,
    *,
    adds_items: bool = True,
) -> Counted:
    """`name` is the file's in the inbox, or stands for the journal. `join` explains the rest."""
    joined = join(delivery, ledger, watch.items, settings.item_ids, adds_items=adds_items)
    had_ratings = watch.layout.ratings
    watch.admit(delivery, joined.arrivals)
    update = watch.take(joined.arrivals, settings)
    state = {"watch": watch.model_dump_json()}
    if not delivery.has_traffic:
        state[HAS_LABEL_FILES] = "yes"

    # An arbiter that was made before any confidence came may be of the wrong kind.
    saved = ledger.state("arbiter") if watch.layout.ratings == had_ratings else None
    accuracy, taught = None, any(arrival.outcomes for arrival in joined.arrivals)
    if watch.layout.experts:
        arbiter = arbiter_for(saved, watch.layout, settings)
        accuracy = teach(arbiter, joined.arrivals, predictions=watch.layout.prediction)
        state["arbiter"] = arbiter.to_json()

    messages: list[tuple[str, Any]] = []
    if joined.arrivals:
        curves = {
            "windows": update.windows,
            "estimates": [*update.estimates, *watch.estimates(settings)],
            "arbiter_accuracy": accuracy,
            "taught": taught,
            "file": name,
            "time": time.time(),
            **watch.model_dump(include={"layout", "items"}),
        }
        messages.append(("windows", curves))
    messages += [("events", event | {"file": name}) for event in joined.events + update.events]
    return Counted(name, joined, state, messages)


def write_arbiter(ledger: Ledger) -> None:
    """The ledger has the true one, and a crash may have left this copy behind it."""
    if (saved := ledger.state("arbiter")) is not None:
        write_text(ledger.folder / ARBITER, saved)
