"""Write a project's files, or bring them up to date. Nothing of the user's is lost."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.files import atomic, keep_copy, shipped, write_bytes, write_text
from metasense.pipeline import paths
from metasense.pipeline.graph import COMMAND_FOLDER, graph_for
from metasense.pipeline.stamp import write_stamp
from metasense.projects.params_text import sections_in

# Ours are brought up to date by a later `init`. The others are the user's from then on.
_OURS = [".dvc/plots/curves.json", *(f"flows/{n}.py" for n in ("monitor", "reproduce", "sweep"))]
_THEIRS = [".dvc/config", "prefect.yaml", "models/README.md", "questions/README.md"]
_IGNORE_LISTS = [".dvc/.gitignore", ".dvcignore", ".gitignore", "data/.gitignore"]
# For the first commit, where git knows no name.
_ANONYMOUS = ["-c", "user.name=metasense", "-c", "user.email=metasense@localhost"]


def check_can_be_written(folder: Path) -> None:
    taken = [name for name in (str(paths.GRAPH), *_OURS) if (folder / name).exists()]
    if taken and not (folder / paths.CODE_STAMP).exists():
        raise MetasenseError(f"{folder} already has {taken[0]}. Choose another folder.")
    if shutil.which("git") is None:
        raise MetasenseError("A project needs git. Install it.")


def write_project(folder: Path, params_text: str, copies: Mapping[Path, Path]) -> None:
    """`params_text` is for a project that has no params yet. `copies` are the user's data."""
    # First, so that an interrupted `init` can be run again.
    write_stamp(folder)
    for source, place in copies.items():
        _copy_data(source, folder / place)
    if not (folder / paths.PARAMS).exists():
        write_text(folder / paths.PARAMS, params_text)
    sections = sections_in(_text(folder / paths.PARAMS))
    for name in _OURS:
        _replace(folder / name, _text(shipped(name)))
    theirs = _THEIRS + (["images/README.md"] if "images" in sections else [])
    for name in theirs:
        if not (folder / name).exists():
            write_text(folder / name, _text(shipped(name)))
    write_graph(folder, sections)
    for name in _IGNORE_LISTS:
        _add_missing_lines(folder / name, shipped(name).read_bytes().splitlines())
    _link_command(folder / COMMAND_FOLDER)
    written = [paths.CODE_STAMP, paths.PARAMS, paths.GRAPH]
    written += map(Path, [*_OURS, *theirs, *_IGNORE_LISTS])
    lists = [Path(name, ".gitignore") for name in paths.WATCHED]
    written += [file for file in lists if (folder / file).exists()]
    _start_history(folder, written)


def write_graph(folder: Path, sections: list[str]) -> None:
    _replace(folder / paths.GRAPH, graph_for(sections))
    for name in set(paths.WATCHED).intersection(sections):
        # DVC needs each folder that it watches, and warns of an empty one.
        if not any((folder / name).glob("*")):
            write_text(folder / name / ".gitignore", "# Keeps this folder, which DVC watches.\n")


def _replace(path: Path, text: str) -> None:
    if path.exists() and _text(path) != text:
        print(f"The earlier {path} is kept as {keep_copy(path)}.")
    write_text(path, text)


def _copy_data(source: Path, target: Path) -> None:
    """To where DVC watches it. Git does not, so that no one publishes it by accident."""
    if not target.exists():
        with atomic(target) as draft:
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, draft)
    elif not target.samefile(source):
        raise MetasenseError(f"{target} is there already. Remove it, or name it as the data.")
    pattern = "".join(f"\\{c}" if c in "\\*?[ " else c for c in target.name)
    _add_missing_lines(target.with_name(".gitignore"), [f"/{pattern}".encode()])


def _add_missing_lines(target: Path, wanted: list[bytes]) -> None:
    """In bytes, so that the user's own lines stay as they are in any encoding."""
    lines = target.read_bytes().splitlines() if target.exists() else []
    lines += [line for line in wanted if line not in lines]
    write_bytes(target, b"\n".join(lines) + b"\n")


def _link_command(folder: Path) -> None:
    """DVC then finds metasense even where its environment is not activated."""
    write_text(folder / ".gitignore", "*\n")
    command = shutil.which("metasense", path=Path(sys.executable).parent)
    if command and sys.platform != "win32":  # where a link takes an administrator
        (link := folder / "metasense").unlink(missing_ok=True)
        link.symlink_to(command)


def _start_history(folder: Path, files: list[Path]) -> None:
    """DVC's experiments start from a commit. A repository that has one is left alone."""

    def succeeds(*arguments: str) -> bool:
        return not subprocess.run(["git", "-C", folder, *arguments], capture_output=True).returncode

    if not succeeds("rev-parse"):
        subprocess.run(["git", "-C", folder, "init", "--quiet"], check=True)
    if succeeds("rev-parse", "--verify", "HEAD"):
        return
    names = [str(file) for file in files]
    commit = ["commit", "--message", "Start a metasense project", "--", *names]
    is_added = succeeds("add", "--", *names)
    if not (is_added and (succeeds(*commit) or succeeds(*_ANONYMOUS, *commit))):
        print("Git made no first commit. `dvc exp run` needs one.")


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")
