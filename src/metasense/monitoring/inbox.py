"""Count each trial file in a folder exactly once."""

import logging
import os
import time
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.files import write_text
from metasense.fingerprints import sha256
from metasense.monitoring.ledger import Entry, Ledger
from metasense.monitoring.watch import MonitorSettings, StreamLayout, Watch
from metasense.selection.arbiter import Arbiter
from metasense.selection.build import compiled_core
from metasense.trials.reading import read_trials
from metasense.trials.roles import check_roles
from metasense.trials.table import Trials

ARBITER = "arbiter.json"
_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", "~")
log = logging.getLogger(__name__)


def count_new_files(inbox: Path, ledger: Ledger, settings: MonitorSettings) -> tuple[int, int]:
    """In the order of their names. How many files were counted, and how many items."""
    if inbox.resolve() == ledger.folder.resolve():
        raise MetasenseError(f"{inbox} cannot be both the inbox and the state folder.")
    check_roles(settings.columns)
    inbox.mkdir(parents=True, exist_ok=True)
    compiled_core()  # so that a missing compiler is not taken for a file's fault
    # A file that was refused gets another try when it is to be read in another way.
    options = settings.reading()
    way = f" {sorted(options.pop('columns').items())}{options or ''}"
    counts = []
    for file in sorted(os.scandir(inbox), key=lambda file: file.name):
        if (
            file.name.startswith((".", "~$"))
            or file.name.endswith(_UNFINISHED)
            or not file.is_file()
        ):
            continue
        name = file.name.encode(errors="backslashreplace").decode()
        stamp, known = _stamp(file.stat()), ledger.entry(name)
        if known and known.stamp in (stamp, stamp + way):
            continue
        if abs(time.time() - file.stat().st_mtime) < settings.settle_seconds:
            log.info("%s may still be growing. It and the files after it wait.", name)
            break
        entry = Entry(name, stamp, known and known.sha256)
        try:
            counts.append(_count(inbox / file.name, entry, ledger, settings))
        except MetasenseError as error:
            event = {"kind": "file.refused", "file": name, "message": str(error)}
            ledger.commit(entry._replace(stamp=stamp + way), {}, [("events", event)])
    # The ledger has the true one, and a crash may have left this copy behind it.
    if (saved := ledger.state("arbiter")) is not None:
        write_text(ledger.folder / ARBITER, saved)
    return sum(map(bool, counts)), sum(counts)


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns}"


def _count(path: Path, entry: Entry, ledger: Ledger, settings: MonitorSettings) -> int:
    try:
        digest = sha256(path)
    except OSError as error:
        log.warning("%s waits for the next run: %s.", entry.name, error.strerror)
        return 0
    if entry.sha256 not in (None, digest):
        raise MetasenseError(
            f"{entry.name} changed after it was counted. Put new trials in a new file."
        )
    if first := ledger.counted_as(digest):
        if first != entry.name:
            log.warning("%s is a copy of %s, and is not counted again.", entry.name, first)
        ledger.commit(entry, {}, [])
        return 0
    watch = Watch.model_validate_json(saved) if (saved := ledger.state("watch")) else None
    trials = _read(path, settings, watch)
    if _stamp(path.stat()) != entry.stamp:
        return 0
    watch = watch or Watch(layout=StreamLayout.of(trials))
    answers = watch.admit(trials)
    arbiter = _arbiter(ledger, watch.layout, settings)
    update = watch.take(answers, arbiter, settings)
    events = [("events", drop | {"file": entry.name}) for drop in update.pop("drops")]
    update |= {"file": entry.name, "time": time.time(), **watch.model_dump(exclude={"histories"})}
    state = {"watch": watch.model_dump_json(), "arbiter": arbiter.to_json()}
    ledger.commit(entry._replace(sha256=digest), state, [("windows", update), *events])
    log.info("Counted %s: %d items, and %d so far.", entry.name, len(answers), watch.items)
    return len(answers)


def _read(path: Path, settings: MonitorSettings, watch: Watch | None) -> Trials:
    """A later file has the first one's scale, which a short one may not show by itself."""
    options = settings.reading()
    if watch and watch.layout.scale:
        options["scale"] = watch.layout.scale
    trials = read_trials(path, **options)
    # A column with no value in it will do, since a batch may have no labels.
    if "probabilities" not in trials.roles:
        trials.require_column("confidence")
    if trials.has_quality or not trials.roles.keys() & {"correct", "label", "stimulus"}:
        trials.require("outcome")
    return trials


def _arbiter(ledger: Ledger, layout: StreamLayout, settings: MonitorSettings) -> Arbiter:
    if saved := ledger.state("arbiter"):
        return Arbiter.from_json(saved)
    return Arbiter(
        layout.experts,
        confidence_kind="rating" if layout.ratings else "probability",
        **settings.model_dump(include={"window", "update_every"}),
    )
