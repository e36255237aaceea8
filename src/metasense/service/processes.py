"""Start other programs from this environment, with telemetry off."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from metasense import telemetry

_running: set[subprocess.Popen[str]] = set()
_stopped: set[subprocess.Popen[str]] = set()


def python_module(name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", name, *arguments]


@contextmanager
def tethered(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], output: IO[bytes] | int
) -> Iterator[subprocess.Popen[str]]:
    """The command and all that it starts end with the block, or with this process."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    ours = {"PATH": path, "PWD": str(folder), "PYTHONUNBUFFERED": "1"}
    process = subprocess.Popen(
        python_module("metasense.service.tether", *command),
        cwd=folder,
        env={**os.environ, **telemetry.OFF, **ours, **variables},
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    )
    _running.add(process)
    try:
        yield process
    finally:
        _running.discard(process)
        process.communicate()


def stop_all() -> None:
    """Ctrl-C reaches the main thread alone, and the others would wait for their commands."""
    for process in list(_running):
        _stopped.add(process)
        process.terminate()


def was_stopped(process: subprocess.Popen[str]) -> bool:
    return process in _stopped
