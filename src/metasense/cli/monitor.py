"""`metasense monitor`"""

import textwrap
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from metasense.errors import MetasenseError
from metasense.files import strict_json
from metasense.monitoring.journal import journal_named
from metasense.monitoring.ledger import HAS_FLOW, Ledger, open_ledger
from metasense.monitoring.runs import MonitorRun, run_monitor
from metasense.monitoring.settings import MonitorSettings
from metasense.report.tabular import for_terminal, printable
from metasense.settings import settings_from

_PRINTED = "printed"  # the number of the last event that this command showed


def run(arguments: Namespace) -> None:
    given = {k: v for k, v in vars(arguments).items() if k in MonitorSettings.model_fields}
    settings = settings_from(MonitorSettings, **given | {"columns": dict(given.get("columns", ()))})
    journal = journal_named(arguments.journal, arguments.journal_env)
    inbox = Path(arguments.inbox) if arguments.inbox else None
    if not inbox and not journal:
        raise MetasenseError("Give a folder of files, or a gateway's state with --journal.")
    if inbox and not inbox.is_dir():
        raise MetasenseError(f"{inbox} is no folder. Give the one that the files arrive in.")
    folder = Path(arguments.state)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"), open_ledger(folder) as ledger:
        result = run_monitor(inbox, journal, ledger, settings)
        if result.journal_error and not inbox:
            raise result.journal_error
        printed = int(ledger.state(_PRINTED) or 0)
        events = {n: event for n, event in ledger.waiting("events").items() if n > printed}
        show = _as_json if arguments.json else _as_text
        print(show(result, list(events.values())), flush=True)
        _mark_as_shown(ledger, max(events, default=printed))
    if result.journal_error:
        raise result.journal_error


def _mark_as_shown(ledger: Ledger, last_event: int) -> None:
    """A flow that shares the folder must still send all of it to Prefect and MLflow."""
    ledger.commit(None, {_PRINTED: str(last_event)}, [])
    if not ledger.state(HAS_FLOW):
        ledger.drop_messages()


def _as_json(result: MonitorRun, events: list[dict[str, Any]]) -> str:
    facts = {name: value for name, value in vars(result).items() if name != "journal_error"}
    return strict_json(facts | {"events": events})


def _as_text(result: MonitorRun, events: list[dict[str, Any]]) -> str:
    counts = f"{result.items:,} items so far, {result.new_items:,} of them new."
    if result.waiting_labels:
        counts += f" The labels of {result.waiting_labels:,} more wait for their traffic."
    blocks = [counts]
    if result.estimates:
        blocks += [
            for_terminal(pd.DataFrame(map(_row, result.estimates))),
            _notes(result.estimates),
        ]
    lines = [_filled(f"{event['kind']}: {event['message']}") for event in events]
    return "\n\n".join([*blocks, "\n".join(lines) or "No new events."])


def _row(estimate: dict[str, Any]) -> dict[str, Any]:
    is_estimated = estimate["basis"] not in ("counted", "none")
    return {
        "expert": estimate["expert"],
        "answers": estimate["answers"],
        "labels": estimate["labels"],
        "accuracy": float("nan") if estimate["estimate"] is None else estimate["estimate"],
        "95% interval": "{lower:.3f} to {upper:.3f}".format(**estimate) if is_estimated else "–",
    }


def _notes(estimates: list[dict[str, Any]]) -> str:
    experts: dict[str, list[str]] = {}
    for estimate in estimates:
        experts.setdefault(estimate["note"], []).append(estimate["expert"])
    return "\n".join(_filled(f"{', '.join(names)}: {note}") for note, names in experts.items())


def _filled(text: str) -> str:
    return textwrap.fill(printable(text), 100, subsequent_indent="  ", break_on_hyphens=False)
