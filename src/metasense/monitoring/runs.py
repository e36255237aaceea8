"""One run of the monitor, as the flow and the command share it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metasense.errors import MetasenseError
from metasense.monitoring.inbox import count_new_files
from metasense.monitoring.journal import count_journal
from metasense.monitoring.ledger import Ledger
from metasense.monitoring.settings import MonitorSettings
from metasense.monitoring.watch import Watch


@dataclass(frozen=True)
class MonitorRun:
    """What a run counted, and where the stream then stands. Its events wait in the ledger.

    Attributes:
        new_files: Those that added something.
        new_items: From the files and the journal.
        items: In the whole stream.
        waiting_labels: The items that have a label and no traffic yet.
        estimates: Each expert's accuracy on the latest items.
        windows: Each expert's latest window of labelled trials.
        journal_error: Why the journal was not read. The files are counted all the same.
    """

    new_files: int
    new_items: int
    items: int
    waiting_labels: int
    estimates: list[dict[str, Any]]
    windows: list[dict[str, Any]]
    journal_error: MetasenseError | None


def run_monitor(
    inbox: Path | None, journal: str | None, ledger: Ledger, settings: MonitorSettings
) -> MonitorRun:
    """Count what is new in the inbox, which may hold the older traffic, and then in the journal."""
    n_files, from_files = count_new_files(inbox, ledger, settings) if inbox else (0, 0)
    from_journal, journal_error = 0, None
    if journal:
        try:
            from_journal = count_journal(journal, ledger, settings)
        except MetasenseError as error:
            journal_error = error
    watch = Watch.restored(ledger.state("watch"), settings)
    return MonitorRun(
        new_files=n_files,
        new_items=from_journal + from_files,
        items=watch.items,
        waiting_labels=ledger.count_waiting_labels(),
        estimates=watch.estimates(settings),
        windows=list(watch.windows.values()),
        journal_error=journal_error,
    )
