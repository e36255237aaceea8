"""Keep a command's results from replacing what it read."""

from collections.abc import Iterable
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.trials.formats.files import file_and_sheet


def check_outputs(outputs: Iterable[Path], inputs: Iterable[str]) -> None:
    """Their folders are made now, so that a bad path does not cost a long computation."""
    read = [file_and_sheet(Path(name))[0] for name in inputs]
    for path in outputs:
        if path.is_dir():
            raise MetasenseError(f"{path} is a folder. Name a file.")
        # Not by name: on macOS, Answers.csv and answers.csv are one file.
        if path.exists() and any(file.exists() and path.samefile(file) for file in read):
            raise MetasenseError(f"The results would replace {path}. Write them elsewhere.")
        path.parent.mkdir(parents=True, exist_ok=True)
