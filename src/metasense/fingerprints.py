"""Digests that tell whether files have changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from metasense.files import PACKAGE, shipped, visible_files

_SOURCE_SUFFIXES = (".py", ".hpp", ".cpp", ".html")


def sha256(path: Path) -> str:
    """Of a file, or of the names and contents of a folder's files."""
    if path.is_dir():
        return _combined(path, visible_files(path))
    # The Hub's cache names each file by its hash, which spares reading gigabytes.
    if path.is_symlink() and (blob := path.resolve()).parent.name == "blobs":
        return blob.name
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def code_digest() -> str:
    """Of all our source. It is the same for a checkout and for its wheel."""
    files = [file for file in visible_files(PACKAGE) if file.suffix in _SOURCE_SUFFIXES]
    ours = [file for file in files if not file.is_relative_to(PACKAGE / "shipped")]
    both = _combined(PACKAGE, ours) + sha256(shipped("stan"))
    return hashlib.sha256(both.encode()).hexdigest()


def _combined(root: Path, files: Iterable[Path]) -> str:
    listing = [(file.relative_to(root).as_posix(), sha256(file)) for file in files if file.exists()]
    return hashlib.sha256(repr(listing).encode()).hexdigest()
