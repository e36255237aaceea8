"""Count what is new in a gateway's journal."""

import json
import os
import re
from typing import TYPE_CHECKING

import pandas as pd

from metasense.errors import MetasenseError
from metasense.monitoring.counting import count, write_arbiter
from metasense.monitoring.ledger import Ledger
from metasense.monitoring.outages import Outages
from metasense.monitoring.records import COMBINED, Delivery
from metasense.monitoring.rows import records_of
from metasense.monitoring.settings import MonitorSettings
from metasense.monitoring.watch import Watch
from metasense.trials.options import Scale

if TYPE_CHECKING:
    from metasense.gateway.export import JournalTable

# Its address may hold a password, so no message and no record has that.
_NAME = "the journal"
_OUTAGES = "journal_outages"
_POSITIONS = "journal_positions"  # by identity, with the one last read at the end


def count_journal(state: str, ledger: Ledger, settings: MonitorSettings) -> int:
    """How many new items it had. `state` is the gateway's folder or PostgreSQL URL."""
    positions: dict[str, int] = json.loads(ledger.state(_POSITIONS) or "{}")
    table = _read_new(state, positions)
    read_before = positions.pop(table.identity, 0)
    is_new = table.position != read_before
    progress = {_POSITIONS: json.dumps(positions | {table.identity: table.position})}
    outages = Outages.model_validate_json(ledger.state(_OUTAGES) or "{}")
    events = outages.events(a for a in table.attempts if a.position > read_before)
    messages = [("events", event | {"file": _NAME}) for event in events]
    progress[_OUTAGES] = outages.model_dump_json()
    if table.frame.empty or not is_new:
        ledger.commit(None, progress, messages)
        return 0

    watch = Watch.restored(ledger.state("watch"), settings)
    promises = {"max_error": table.max_error, "budget": table.budget}
    watch.promises = {name: value for name, value in promises.items() if value}
    counted = count(_NAME, _delivery(table), watch, ledger, settings)
    counted.messages.extend(messages)
    counted.joined.repeated = 0  # a journal's are only those that were read twice
    counted.commit(ledger, None, progress)
    write_arbiter(ledger)
    return counted.new_items


def journal_named(journal: str | None, variable: str | None) -> str | None:
    """The journal that is given, or that the environment variable of this name holds."""
    if not variable:
        return journal
    if journal:
        raise MetasenseError("Give journal or journal_env, not both.")
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):
        raise MetasenseError("journal_env takes the name of an environment variable, not a URL.")
    if not (value := os.environ.get(variable)):
        raise MetasenseError(f"journal_env names {variable}, which is not set where this runs.")
    return value


def has_password(journal: str) -> bool:
    return bool(re.search(r"://[^/@]*:.*@|password\s*=", journal))


def _read_new(state: str, positions: dict[str, int]) -> "JournalTable":
    # Imported here, since a monitor of files needs nothing of the gateway's extra.
    from metasense.gateway.export import read_journal

    def read_from(position: int) -> "JournalTable":
        """The last event is read again, to see that it is still there."""
        return read_journal(state, max(position - 1, 0))

    last, position = next(reversed(positions.items()), (None, 0))
    table = read_from(position)
    if position and table.identity != last:
        table = read_from(positions.get(table.identity, 0))
    was_restored = table.position < positions.get(table.identity, 0)
    return read_from(0) if was_restored else table


def _delivery(table: "JournalTable") -> Delivery:
    """The gateway has checked every value, so nothing is left to be inferred as from a file."""
    rows = pd.concat([table.frame, _combined_answers(table.frame)]).sort_index(kind="stable")
    # A decision's cost includes calls that gave no answer, and so have no row.
    is_uncounted = rows["item"].duplicated() | rows["item"].isin(table.in_burn_in)
    rows["cost"] = rows["decision_cost"].mask(is_uncounted)
    records = records_of(rows.assign(answered=True, score=None), lambda _: "The journal")
    for record in records:
        record.journal = table.identity
    scale: Scale = "rating" if table.ratings else "probability"
    return Delivery("The journal", records, scale=scale, ratings=table.ratings)


def _combined_answers(frame: pd.DataFrame) -> pd.DataFrame:
    """A policy that combines probabilities has its own answer, and its promise is of that."""
    has_no_expert = ~frame.groupby("item")["selected"].transform("any")
    items = frame[has_no_expert].drop_duplicates("item")
    return items[["item", "p_correct", "abstained"]].assign(
        expert=COMBINED,
        selected=True,
        confidence=items["p_correct"],
        correct=items["decision_correct"],
    )
