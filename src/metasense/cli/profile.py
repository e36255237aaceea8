"""`metasense profile`"""

from argparse import Namespace
from pathlib import Path

from metasense.cli.flags.profile import PROFILES
from metasense.errors import MetasenseError
from metasense.files import keep_copy, write_text
from metasense.pipeline import paths
from metasense.pipeline.graph import sections_out_of_step
from metasense.pipeline.params import SELECTING, TEACHING
from metasense.projects.params_text import (
    profile_text,
    sections_in,
    title_line,
    with_title_line,
    without_sections,
)
from metasense.projects.project_files import write_graph

_LEFT_OUT = {"select": (*TEACHING, "grounding"), "teach": ("images", *SELECTING)}


def run(arguments: Namespace) -> None:
    is_project = paths.CODE_STAMP.exists()
    if arguments.only and paths.GRAPH.exists() and not is_project:
        raise MetasenseError(
            "A checkout runs both halves. Make a project for one: metasense init DIR, then "
            f"cd DIR && metasense profile {arguments.name} --only {arguments.only}"
        )
    title = ""
    if paths.PARAMS.exists():
        earlier = paths.PARAMS.read_text(encoding="utf-8", errors="replace")
        title = title_line(earlier)
        unedited = [_text(name, only, title) for name in PROFILES for only in (None, *_LEFT_OUT)]
        if earlier not in unedited:
            print(f"Your edited {paths.PARAMS} is kept as {keep_copy(paths.PARAMS)}.")
    text = _text(arguments.name, arguments.only, title)
    write_text(paths.PARAMS, text)
    sections = sections_in(text)
    if is_project and sections_out_of_step(sections):
        write_graph(Path(), sections)
    command = "dvc repro" if is_project else "make run"
    print(f"{paths.PARAMS} holds the {arguments.name} profile. `{command}` runs it.")


def _text(name: str, only: str | None, title: str) -> str:
    text = profile_text(name)
    return with_title_line(without_sections(text, _LEFT_OUT[only]) if only else text, title)
