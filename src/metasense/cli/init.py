"""`metasense init`"""

import shlex
from argparse import Namespace
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.pipeline import paths
from metasense.projects.own_params import OwnData
from metasense.projects.params_text import profile_text, quoted, with_title_line
from metasense.projects.project_files import check_can_be_written, write_project


def run(arguments: Namespace) -> None:
    folder = Path(arguments.folder)
    check_can_be_written(folder)
    title = folder.resolve().name or "metasense"
    data = _own_data(arguments, folder)
    if data.copies:
        text = data.params_text(title)
    else:
        text = with_title_line(profile_text("quick"), f"title: {quoted(title)}\n")
    write_project(folder, text, data.copies)
    for note in data.notes:
        print(note)
    for source, place in data.copies.items():
        print(f"The project reads {folder / place}, its own copy of {source}.")
    print(f"The project is ready. Run it with: cd {shlex.quote(str(folder))} && dvc repro")


def _own_data(arguments: Namespace, folder: Path) -> OwnData:
    """All is read and checked before anything is written."""
    if (arguments.label or arguments.text) and not arguments.table:
        raise MetasenseError("--label and --text name columns of a --table.")
    if arguments.images and arguments.table:
        raise MetasenseError("Images and a table need different experts. Make a project for each.")
    has_data = arguments.images or arguments.table or arguments.questions
    if has_data and (folder / paths.PARAMS).exists():
        raise MetasenseError(
            f"{folder} has a {paths.PARAMS}. Name the data there, or choose another folder."
        )
    data = OwnData()
    if arguments.images:
        images = arguments.images.resolve()
        if (folder / "images").resolve().is_relative_to(images):
            raise MetasenseError(
                f"The project's copy would lie inside {images} itself. Choose another folder for "
                "the project."
            )
        data.add_images(arguments.images)
    if arguments.table:
        data.add_table(arguments.table, arguments.label, arguments.text)
    if arguments.questions:
        data.add_questions(arguments.questions)
    return data
