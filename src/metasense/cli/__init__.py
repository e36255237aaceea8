"""The `metasense` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import glob
import io
import logging
import sys
from importlib import import_module
from pathlib import Path

from metasense import telemetry
from metasense.cli.parser import build_parser
from metasense.errors import TRY_AGAIN, MetasenseError, is_transient, missing_extra

__all__ = ["main"]


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        # On exit Python would search torch's and MLflow's modules for garbage, for a second or two.
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives pipes a code page, which would print −2.2 as \u22122.2.
            encoding = "utf-8" if sys.platform == "win32" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    arguments = build_parser().parse_args(argv)
    if isinstance(files := getattr(arguments, "file", None), list):
        arguments.file = [found for name in files for found in _matching(name)]
    telemetry.switch_off()
    _log_to_stderr()
    try:
        import_module(f"metasense.cli.{arguments.command}").run(arguments)
    except ModuleNotFoundError as error:
        return _fail(missing_extra(error))
    except MetasenseError as error:
        _fail(error)
        return TRY_AGAIN if is_transient(error) else 1
    except BrokenPipeError:
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else error)
    except KeyboardInterrupt:
        return 130
    return 0


def _matching(name: str) -> list[str]:
    """Windows' shells leave `*.csv` for the program to expand."""
    if Path(name).exists():
        return [name]
    return sorted(glob.glob(name)) or [name]  # noqa: PTH207 (the pattern may be absolute)


def _fail(problem: object) -> int:
    for line in str(problem).splitlines():
        print(f"error: {line}", file=sys.stderr)
    return 1


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("metasense")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
