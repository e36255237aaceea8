"""Run a command inside a task, with its output as the task's log, and judge how it ended."""

import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.states import Failed, State

from metasense.errors import TRY_AGAIN, TransientError
from metasense.service.processes import python_module, tethered, was_stopped

_SECONDS_BETWEEN_BARS = 15
_LINES_IN_A_MESSAGE = 4
_LINES_WITH_THE_CAUSE = 12
_BAR = re.compile(r"\d+%\||\d[\w.]*(/s|s/\w+)\]")
# `dvc repro` has no JSON. tests/service/test_dvc_output.py holds these to what DVC really prints.
_STAGE_STATUS = re.compile(r"^ERROR: failed to reproduce .*, exited with (-?\d+)$", re.MULTILINE)
_CHATTER = re.compile(r"^> |^To (track|enable)|^(git add|dvc config|Use `dvc push`)|lock file 'dvc")
_BUSY = re.compile(r"is busy, it is being blocked|Unable to acquire lock")
# A kill comes from outside, as when memory runs out or a machine is taken away.
_KILLS = (signal.SIGKILL, signal.SIGTERM)
_TRANSIENT_STATUSES = {TRY_AGAIN, *(-kill for kill in _KILLS), *(128 + kill for kill in _KILLS)}

TASK_OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,  # DVC decides what is up to date
    "retries": 3,
    "retry_delay_seconds": [5, 60, 300],
    "retry_condition_fn": lambda _, __, state: isinstance(state.data, TransientError),
}


@dataclass(frozen=True)
class Ended:
    status: int
    lines: list[str]

    def said(self, text: str) -> bool:
        return any(text in line for line in self.lines)

    def failure(self) -> State | None:
        """Raises where the error is transient, so that the task is tried again."""
        if not self.status:
            return None
        ours = [line.removeprefix("error: ") for line in self.lines if line.startswith("error: ")]
        message = "\n".join(ours or self.lines[-_LINES_IN_A_MESSAGE:])
        tail = "\n".join(self.lines[-_LINES_WITH_THE_CAUSE:])
        of_stage = map(int, _STAGE_STATUS.findall(tail))
        if _TRANSIENT_STATUSES & {self.status, *of_stage} or _BUSY.search(tail):
            raise TransientError(message or "It was killed.")
        return Failed(message=message)


def dvc(*arguments: str) -> list[str]:
    return python_module("dvc", "--wait-for-lock", *arguments)


def run_command(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], *, logged: bool = True
) -> Ended:
    log = get_run_logger()
    lines = []
    last_bar = time.monotonic()
    with tethered(command, folder, variables, subprocess.PIPE) as process:
        for line in filter(None, map(str.strip, process.stdout or [])):
            if not _BAR.search(line):
                lines.append(line)
            elif time.monotonic() - last_bar > _SECONDS_BETWEEN_BARS:
                last_bar = time.monotonic()
            else:
                continue
            if logged and not _CHATTER.search(line):
                levels = {"error": log.error, "warning": log.warning}
                levels.get(line.partition(":")[0].lower(), log.info)("%s", line)
    if was_stopped(process):
        return Ended(1, ["The flow was stopped."])
    return Ended(process.returncode, lines)
