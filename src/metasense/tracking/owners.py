"""The process behind an open run. One that is killed cannot say so, so a later one does."""

import json
import socket
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from mlflow import MlflowClient

_TAG = "metasense.process"
# A process's start is reckoned from the machine's, which moves when the clock is set.
_CLOCK_TOLERANCE_SECONDS = 5


def owner_tags(process: psutil.Process | None = None) -> dict[str, str]:
    """They name `process`, or else this one, as the process that will end a run."""
    process = process or psutil.Process()
    owner = {"host": socket.gethostname(), "pid": process.pid, "started": process.create_time()}
    return {_TAG: json.dumps(owner)}


def end_abandoned_runs(client: "MlflowClient", experiment: str) -> None:
    """Mark as KILLED each open run whose process was on this machine and is gone."""
    for run in client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        if _TAG in run.data.tags and _is_gone(**json.loads(run.data.tags[_TAG])):
            # When it died is unknown, and the present time could add days to its duration.
            client.set_terminated(run.info.run_id, "KILLED", run.info.start_time)


def _is_gone(host: str, pid: int, started: float) -> bool:
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(pid)
        is_another = abs(process.create_time() - started) > _CLOCK_TOLERANCE_SECONDS
        return is_another or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
