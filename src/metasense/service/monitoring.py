"""One run of the monitor: count the new files, then tell MLflow and Prefect what they held."""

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
from prefect.states import Completed, State

from metasense.monitoring.inbox import ARBITER, count_new_files
from metasense.monitoring.ledger import Ledger, open_ledger
from metasense.monitoring.watch import MonitorSettings
from metasense.service.flow_run import alone, prefect_tags
from metasense.tracking import outbox
from metasense.tracking.record import Record, arbiter_model, as_points


def monitor_inbox(inbox: Path, folder: Path, settings: MonitorSettings) -> State:
    with alone(folder / ".lock"), open_ledger(folder) as ledger:
        files, items = count_new_files(inbox, ledger, settings)
        # What a crashed run counted and did not pass on is still in the ledger.
        _log_windows(ledger)
        events = _raise_events(ledger)
    return Completed(message=f"{files} new files with {items} items, and {events} events.")


def _log_windows(ledger: Ledger) -> None:
    name, waiting = _plain(ledger.folder.resolve().name), ledger.waiting("windows")
    for number, update in waiting.items():
        points = [
            (f"{measure}/{_plain(row['expert'])}", row["after_items"], row[measure])
            for row in update["windows"]
            for measure in ("accuracy", "meta_d", "meta_d_lower", "meta_d_upper")
        ]
        points.append(("arbiter_accuracy", update["items"], update["arbiter_accuracy"]))
        record = Record(
            key=ledger.identity,
            name=name,
            started=update["time"],
            finished=update["time"],
            tags=prefect_tags() | {"launcher": "prefect", "last_file": update["file"]},
            points=as_points(points),
        )
        if last := number == max(waiting):
            layout = update["layout"]
            model = arbiter_model(
                name, ARBITER, layout["experts"], predictions=layout["prediction"]
            )
            record.models = [model]
            _show_latest(update["windows"])
        outbox.post(record, {ARBITER: ledger.folder / ARBITER} if last else {})
        ledger.passed_on(number)
    outbox.send_or_keep()


def _show_latest(windows: list[dict[str, Any]]) -> None:
    latest = {
        row["expert"]: {k: round(v, 3) if isinstance(v, float) else v for k, v in row.items()}
        for row in windows
    }
    if latest:
        create_table_artifact(
            list(latest.values()), key="windows", description="The latest windows"
        )


def _raise_events(ledger: Ledger) -> int:
    async def emit(waiting: dict[int, Any]) -> None:
        # Each is confirmed before it leaves the ledger, and keeps its id if it is sent again.
        async with get_events_client(checkpoint_every=1) as client:
            for number, event in waiting.items():
                subject = event["expert"] if "expert" in event else event["file"]
                kind = event["kind"].partition(".")[0]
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
