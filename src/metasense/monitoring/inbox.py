"""Count the files in a folder, each once and in order."""

import logging
import os
import re
import time
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.fingerprints import sha256
from metasense.monitoring.counting import Counted, count, write_arbiter
from metasense.monitoring.file_delivery import earliest_time, read_delivery
from metasense.monitoring.ledger import Entry, Ledger
from metasense.monitoring.settings import MonitorSettings
from metasense.monitoring.watch import Watch
from metasense.selection.build import compiled_core
from metasense.trials.roles import check_roles

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")
log = logging.getLogger(__name__)


def count_new_files(inbox: Path, ledger: Ledger, settings: MonitorSettings) -> tuple[int, int]:
    """How many files added something, and how many new items they had."""
    if inbox.resolve() == ledger.folder.resolve():
        raise MetasenseError(f"{inbox} cannot be both the inbox and the state folder.")
    check_roles(settings.columns)
    inbox.mkdir(parents=True, exist_ok=True)
    compiled_core()  # so that a missing compiler is not taken for a file's fault
    due = _due(inbox, ledger, settings)
    if settings.order_by:
        due.sort(key=lambda pair: earliest_time(pair[0], settings.reading()))
    n_files = n_items = 0
    for path, entry in due:
        try:
            counted = _count(path, entry, ledger, settings)
        except MetasenseError as error:
            event = {"kind": "file.refused", "file": entry.name, "message": str(error)}
            ledger.commit(_until_reading_changes(entry, settings), {}, [("events", event)])
            continue
        if counted and counted.joined.changed:
            n_files += 1
            n_items += counted.new_items
    write_arbiter(ledger)
    return n_files, n_items


def _due(inbox: Path, ledger: Ledger, settings: MonitorSettings) -> list[tuple[Path, Entry]]:
    """The files that are new or have changed, each with its entry as of now."""
    due = []
    for file in sorted(os.scandir(inbox), key=lambda file: _natural_order(file.name)):
        if file.name.startswith((".", "~$")) or file.name.endswith(_UNFINISHED):
            continue
        if not file.is_file():
            continue
        name = file.name.encode(errors="backslashreplace").decode()
        known = ledger.entry(name) or Entry(name, "", None)
        entry = known._replace(stamp=_stamp(file.stat()))
        if known in (entry, _until_reading_changes(entry, settings)):
            continue
        if abs(time.time() - file.stat().st_mtime) < settings.settle_seconds:
            log.info("%s may still be growing. It and the files after it wait.", name)
            break
        due.append((inbox / file.name, entry))
    return due


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """batch2 comes before batch10, and batch before both."""
    parts = re.split(r"([0-9]+)", Path(name).stem)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def _until_reading_changes(entry: Entry, settings: MonitorSettings) -> Entry:
    """The entry of a file that gets another try when it is to be read in another way."""
    options = settings.reading() | settings.model_dump(include={"item_ids"}, exclude_defaults=True)
    way = f"{sorted(options.pop('columns').items())}{options or ''}"
    return entry._replace(stamp=f"{entry.stamp} {way}")


def _count(path: Path, entry: Entry, ledger: Ledger, settings: MonitorSettings) -> Counted | None:
    try:
        digest = sha256(path)
    except OSError as error:
        log.warning("%s waits for the next run: %s.", entry.name, error.strerror)
        return None
    can_be_joined = entry.has_ids and settings.item_ids != "per-file"
    if entry.sha256 not in (None, digest) and not can_be_joined:
        raise MetasenseError(
            f"{entry.name} changed after it was counted. Put new trials in a new file."
        )
    first = ledger.counted_as(digest)
    known = ledger.entry(entry.name)
    has_another_try = known is not None and known.stamp.startswith(f"{entry.stamp} ")
    if first and not (first == entry.name and can_be_joined and has_another_try):
        if first != entry.name:
            log.warning("%s is a copy of %s, and is not counted again.", entry.name, first)
        ledger.commit(entry, {}, [])
        return None

    watch, reading = Watch.restored(ledger.state("watch"), settings), settings.reading()
    if watch.layout.scale:  # which a short file may not show by itself
        reading["scale"] = watch.layout.scale
    delivery = read_delivery(path, reading)
    if _stamp(path.stat()) != entry.stamp:
        return None
    counted = count(entry.name, delivery, watch, ledger, settings, adds_items=not first)
    if delivery.has_traffic:
        entry = entry._replace(sha256=digest, has_ids=delivery.has_ids)
    # It may lack one or the other only because a column has not been named.
    if not (delivery.has_traffic and delivery.has_labels):
        entry = _until_reading_changes(entry, settings)
    counted.commit(ledger, entry, {})
    return counted
