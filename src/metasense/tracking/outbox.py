"""Keep records on disk, each with its artifacts, until MLflow has them."""

import logging
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from metasense.errors import MetasenseError, first_line
from metasense.files import atomic, write_text
from metasense.tracking import store
from metasense.tracking.owners import end_abandoned_runs
from metasense.tracking.pruning import prune, versions_to_keep
from metasense.tracking.record import Model, Record

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

_RECORD, _ARTIFACTS, _KEY = "record.json", "artifacts", "metasense.key"
log = logging.getLogger(__name__)


def post(record: Record, artifacts: Mapping[str, Path] | None = None) -> None:
    """`artifacts` gives each file's or folder's place among the run's artifacts."""
    with atomic(_outbox() / f"{time.time_ns()}-{os.getpid()}") as entry:
        write_text(entry / _RECORD, record.model_dump_json())
        for name, source in (artifacts or {}).items():
            (target := entry / _ARTIFACTS / name).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, dirs_exist_ok=True)
            else:
                shutil.copyfile(source, target)


def send() -> int:
    """Send all that waits, oldest first, and count it. A refused record holds up no other.

    Runs whose process was killed are then marked so.
    """
    if not _outbox().exists():
        return 0
    client, experiment = store.connect()
    problems = []
    with FileLock(store.folder() / "outbox.lock"):
        for entry in (entries := _waiting()):
            try:
                _log(client, experiment, entry)
            except Exception as error:  # MLflow passes on errors of HTTP, SQL and the file system
                problems.append(f"MLflow did not take {entry}: {first_line(error)[:300]}.")
                continue
            # Renamed first, so that half a deleted entry is never sent.
            shutil.rmtree(entry.rename(entry.with_name(f".{entry.name}")))
        try:
            if not problems:  # else a run's end may still be waiting
                end_abandoned_runs(client, experiment)
        except Exception as error:
            problems.append(f"MLflow did not end the killed runs: {first_line(error)[:300]}.")
    if problems:
        raise MetasenseError(store.without_password("\n".join(problems)))
    return len(entries)


def send_or_keep() -> None:
    try:
        send()
    except (MetasenseError, OSError) as error:
        log.warning("%s\nThe record is kept. The next run sends it, or `metasense send`.", error)


def _outbox() -> Path:
    return store.folder() / "outbox"


def _waiting() -> list[Path]:
    return sorted(_outbox().glob("[0-9]*"))


def _log(client: "MlflowClient", experiment: str, entry: Path) -> None:
    from mlflow.entities import Metric, Param, RunTag

    def find(key: str) -> "Run | None":
        runs = client.search_runs([experiment], f"tags.`{_KEY}` = '{key}'", max_results=1)
        return runs[0] if runs else None

    record = Record.model_validate_json((entry / _RECORD).read_bytes())
    tags, finished = record.tags | {_KEY: record.key}, int(record.finished * 1000)
    if record.parent and (parent := find(record.parent)):
        tags["mlflow.parentRunId"] = parent.info.run_id
    started = int(record.started * 1000)
    before = (find(record.key) or client.create_run(experiment, started, tags, record.name)).info
    run = before.run_id
    client.log_batch(
        run,
        metrics=[Metric(name, value, finished, step) for name, step, value in record.points],
        params=[Param(*pair) for pair in record.params.items()],
        tags=[RunTag(*pair) for pair in tags.items()],
    )
    if (entry / _ARTIFACTS).exists():
        client.log_artifacts(run, str(entry / _ARTIFACTS))
    for model in record.models:
        from metasense.tracking.registry import register

        register(client, experiment, run, model, entry / _ARTIFACTS / model.artifact, finished)
        _prune_or_warn(client, model)
    if before.status == "FAILED":
        return  # under `dvc repro --keep-going`, later stages do not undo that
    if record.status != "RUNNING":
        client.set_terminated(run, record.status, finished)
    elif before.status != "RUNNING" and finished >= before.end_time:
        client.update_run(run, "RUNNING")


def _prune_or_warn(client: "MlflowClient", model: Model) -> None:
    """A server may forbid deleting, and the record has arrived all the same."""
    try:
        if keep := versions_to_keep(model.keep_versions):
            prune(client, model.name, keep)
    except Exception as error:  # MLflow passes on errors of HTTP, SQL and the file system
        cause = store.without_password(first_line(error))[:300]
        log.warning("The old versions of %s were not pruned: %s.", model.name, cause)
