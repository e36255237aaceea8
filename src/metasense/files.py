"""Where files are, and atomic writes: a reader sees the old output or the new one, whole."""

import itertools
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

PACKAGE = Path(__file__).resolve().parent
_LEFT_BY_WINDOWS = ("desktop.ini", "thumbs.db")


def shipped(name: str) -> Path:
    """A file or folder from the checkout's root. A wheel holds a copy inside the package."""
    return (PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parents[1]) / name


def in_order(paths: Iterable[Path]) -> list[Path]:
    """Sorted alike on every system. Windows would ignore the case of letters."""
    return sorted(paths, key=lambda path: path.parts)


def visible_files(folder: Path) -> list[Path]:
    """At any depth, without what editors, systems and Python leave behind."""
    found = []
    for path in in_order(folder.iterdir()):
        if path.name.lower() in _LEFT_BY_WINDOWS:
            continue
        if not path.name.startswith((".", "__")) or path.suffix == ".py":
            found += visible_files(path) if path.is_dir() else [path]
    return found


def project_folder() -> Path:
    """Under `dvc exp run --temp`, the working folder is a copy that is thrown away."""
    return Path(os.environ.get("DVC_ROOT") or ".").resolve()


def cache_dir() -> Path:
    folder = Path(os.environ.get("METASENSE_CACHE_DIR") or user_cache_path("metasense")).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def atomic(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at; it replaces `target` if nothing raises."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not mkdtemp: on Windows, what is moved out of its folder stays closed to other users.
    scratch = target.parent / f".{target.name}.{secrets.token_hex(4)}"
    scratch.mkdir()
    try:
        draft = scratch / target.name
        yield draft
        if draft.is_file():
            # Windows flushes only a file that is open for writing.
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        _replace(target, draft)
    except OSError as error:
        # A full disk's error names no file.
        if error.errno and error.filename is None:
            error.filename = str(target)
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _replace(target: Path, draft: Path) -> None:
    old = draft.with_name(f"{target.name}.old")
    try:
        if target.is_dir():
            # A rename cannot replace a folder that has files in it.
            target.rename(old)
        draft.replace(target)
    except OSError as error:
        if old.exists():
            old.rename(target)
        if isinstance(error, PermissionError):
            # Windows replaces no file that is open, and no folder with such a file in it.
            cause = "Permission denied. If it is open in a program such as Excel, close it"
            raise PermissionError(error.errno, cause, str(target)) from error
        raise


def write_bytes(target: Path, content: bytes) -> None:
    with atomic(target) as draft:
        draft.write_bytes(content)


def write_text(target: Path, text: str) -> None:
    write_bytes(target, text.encode())


def keep_copy(path: Path) -> Path:
    copies = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    write_bytes(copy := next(copy for copy in copies if not copy.exists()), path.read_bytes())
    return copy


def write_json(target: Path, value: Any) -> None:
    write_text(target, strict_json(value) + "\n")


def strict_json(value: Any) -> str:
    """JSON with `null` where Python would write `NaN` or `Infinity`."""
    return json.dumps(_finite(value), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
