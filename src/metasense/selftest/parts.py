"""Run the parts in turn, each only where its packages are installed."""

import io
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib import import_module
from pathlib import Path

from metasense.selftest.checks import Result, not_run

# Each module has `run(folder)`. OpenCL goes first, since torch never lets go of an exclusive GPU.
PARTS = {"OpenCL": "opencl", "images": "images", "language models": "language"}
_TALKATIVE_LOGS = ("metasense.metad", "metasense.trials")


def run_parts() -> Iterator[Result]:
    for title, module in PARTS.items():
        results = _run_part(title, module)
        while True:
            with _quiet():
                result = next(results, None)
            if result is None:
                break
            yield result


@contextmanager
def _quiet() -> Iterator[None]:
    """Without progress bars, or notes on simulated trials. Warnings about devices still show."""
    levels = {log: log.level for log in map(logging.getLogger, _TALKATIVE_LOGS)}
    for log in levels:
        log.setLevel(logging.ERROR)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


def _run_part(title: str, module: str) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="metasense-", ignore_cleanup_errors=True) as folder:
        try:
            yield from import_module(f"metasense.selftest.{module}").run(Path(folder))
        except Exception as error:
            yield not_run(title, error)
