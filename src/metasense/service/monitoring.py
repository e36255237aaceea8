"""One run of the monitor: count what is new, then tell MLflow and Prefect what it held."""

import asyncio
import hashlib
import re
import uuid
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.events import Event
from prefect.events.clients import get_events_client
from prefect.states import Completed, Failed, State

from metasense.errors import MetasenseError
from metasense.monitoring.counting import ARBITER
from metasense.monitoring.journal import has_password, journal_named
from metasense.monitoring.ledger import HAS_FLOW, Ledger, open_ledger
from metasense.monitoring.runs import MonitorRun, run_monitor
from metasense.monitoring.settings import MonitorSettings
from metasense.service.flow_run import alone, prefect_tags
from metasense.tracking import outbox
from metasense.tracking.record import Point, Record, arbiter_model, as_points

# Each metric's name, by the field that it is taken from.
_OF_WINDOWS = {name: name for name in ("accuracy", "meta_d", "meta_d_lower", "meta_d_upper")}
_OF_ESTIMATES = {
    "estimate": "estimated_accuracy",
    "lower": "estimated_accuracy_lower",
    "upper": "estimated_accuracy_upper",
}


def monitor_inbox(
    inbox: Path,
    folder: Path,
    settings: MonitorSettings,
    journal: str | None = None,
    journal_env: str | None = None,
) -> State:
    """`journal_env` names the environment variable that holds the journal's address."""
    state = journal_named(journal and without_secret(journal), journal_env)
    with alone(folder / ".lock"), open_ledger(folder) as ledger:
        ledger.commit(None, {HAS_FLOW: "yes"}, [])
        run = run_monitor(inbox, state, ledger, settings)
        # What a crashed run counted and did not pass on is still in the ledger.
        _log_curves(ledger, run, settings.keep_versions)
        events = _raise_events(ledger)
    if run.journal_error:
        return Failed(message=str(run.journal_error))
    files = f"{run.new_files} new files{' and the journal' if state else ''}"
    message = f"{files} with {run.new_items} items, and {events} events."
    if run.waiting_labels:
        message += f" The labels of {run.waiting_labels} items wait for their traffic."
    return Completed(message=message)


def without_secret(journal: str) -> str:
    """The same, if it is fit to be a flow's parameter."""
    if has_password(journal):
        raise MetasenseError(
            "The journal's URL has a password, and Prefect stores and shows a flow's parameters. "
            "Put the URL in an environment variable, and give that one's name as journal_env."
        )
    return journal


def _log_curves(ledger: Ledger, run: MonitorRun, keep_versions: int | None) -> None:
    name, waiting = _plain(ledger.folder.resolve().name), ledger.waiting("windows")
    # Messages of formats 1 and 2 have no `taught` and no `estimates`.
    has_learned = any(update.get("taught", True) for update in waiting.values())
    for number, update in waiting.items():
        record = Record(
            key=ledger.identity,
            name=name,
            started=update["time"],
            finished=update["time"],
            tags=prefect_tags() | {"launcher": "prefect", "last_file": update["file"]},
            points=_points(update),
        )
        if number == max(waiting):
            _show("estimates", "Each expert's accuracy on the latest items", run.estimates)
            _show("windows", "The latest windows of labelled trials", run.windows)
            if has_learned:
                experts, predictions = update["layout"]["experts"], update["layout"]["prediction"]
                model = arbiter_model(name, ARBITER, experts, predictions=predictions)
                model.keep_versions = keep_versions
                record.models = [model]
        outbox.post(record, {ARBITER: ledger.folder / ARBITER} if record.models else {})
        ledger.passed_on(number)
    outbox.send_or_keep()


def _points(update: dict[str, Any]) -> list[Point]:
    """One for each metric and step, which is the latest."""
    values = {("arbiter_accuracy", update["items"]): update["arbiter_accuracy"]}
    for kind, metrics in (("windows", _OF_WINDOWS), ("estimates", _OF_ESTIMATES)):
        for row in update.get(kind, ()):
            for field, metric in metrics.items():
                values[f"{metric}/{_plain(row['expert'])}", row["after_items"]] = row[field]
    return as_points((metric, step, value) for (metric, step), value in values.items())


def _show(key: str, description: str, rows: list[dict[str, Any]]) -> None:
    table = [{k: round(v, 3) if isinstance(v, float) else v for k, v in r.items()} for r in rows]
    if table:
        create_table_artifact(table, key=key, description=description)


def _raise_events(ledger: Ledger) -> int:
    async def emit(waiting: dict[int, Any]) -> None:
        # Each is confirmed before it leaves the ledger, and keeps its id if it is sent again.
        async with get_events_client(checkpoint_every=1) as client:
            for number, event in waiting.items():
                kind = event["kind"].partition(".")[0]
                # Any other event is about the stream, which is known by its state folder.
                subject = event.get(kind) or ledger.folder.resolve().name
                resource = {
                    "prefect.resource.id": f"metasense.{kind}.{_plain(subject)}",
                    "prefect.resource.name": subject,
                }
                await client.emit(
                    Event(
                        id=uuid.uuid5(uuid.UUID(ledger.identity), str(number)),
                        event=f"metasense.{event['kind']}",
                        resource=resource,
                        payload=event,
                    )
                )
                ledger.passed_on(number)

    waiting = ledger.waiting("events")
    for event in waiting.values():
        get_run_logger().warning("%s", event["message"])
    if waiting:
        asyncio.run(emit(waiting))
    return len(waiting)


def _plain(name: str) -> str:
    """As a part of a name in MLflow. Two names never become one."""
    if re.fullmatch(r"\w[\w.-]{0,99}", name, re.ASCII):
        return name
    kept = re.sub(r"[^\w-]", "_", name[:100], flags=re.ASCII)
    return f"{kept}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"
