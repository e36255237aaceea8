"""What stages read from outside the pipeline. The preflight notes it, so that DVC sees changes."""

import json
from collections.abc import Mapping
from pathlib import Path

from metasense.files import project_folder, visible_files, write_json
from metasense.fingerprints import sha256
from metasense.pipeline import paths


def note_files(name: str, files: Mapping[str, Path], **digests: str) -> None:
    every = [
        f for path in files.values() for f in (visible_files(path) if path.is_dir() else [path])
    ]
    note = {
        "sha256": {title: sha256(path) for title, path in files.items()} | digests,
        "bytes": sum(file.stat().st_size for file in every),
    }
    write_json(paths.input_note(name), note)


def link_untracked(folder: Path) -> None:
    """`dvc exp run --temp` works in a copy that lacks the files which nothing tracks."""
    original = project_folder() / folder
    if project_folder() == Path.cwd() or not original.is_dir():
        return
    for path in original.iterdir():
        own = folder / path.name
        if not own.exists():
            own.symlink_to(path)
        elif path.is_dir() and not own.is_symlink():
            link_untracked(own)


def size_in_bytes(name: str) -> int:
    note = paths.input_note(name)
    return json.loads(note.read_bytes())["bytes"] if note.exists() else 0


def data_hashes() -> dict[str, str]:
    """The preflight notes only what the params have."""
    hashes = {}
    if paths.input_note("questions").exists():
        hashes["questions"] = sha256(paths.QUESTIONS)
    for note in map(paths.input_note, ("images", "tables", "questions")):
        if note.exists():
            hashes |= json.loads(note.read_bytes())["sha256"]
    return hashes
