"""`metasense profile`"""

import itertools
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from metasense.cli.parser import PROFILES
from metasense.files import atomic
from metasense.stages import paths


def run(arguments: Namespace) -> None:
    profiles = {
        name: (files("metasense") / f"profiles/{name}.yaml").read_bytes() for name in PROFILES
    }
    if paths.PARAMS.exists() and (edited := paths.PARAMS.read_bytes()) not in profiles.values():
        backups = (Path(f"{paths.PARAMS}.{number}.bak") for number in itertools.count(1))
        backup = next(path for path in backups if not path.exists())
        _write(backup, edited)
        print(f"Your edited {paths.PARAMS} is kept as {backup}.")
    _write(paths.PARAMS, profiles[arguments.name])
    print(f"{paths.PARAMS} holds the {arguments.name} profile. `make run` or `dvc repro` runs it.")


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)
