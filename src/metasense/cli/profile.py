"""`metasense profile`"""

from argparse import Namespace
from importlib.resources import files

from metasense.cli.flags.profile import PROFILES
from metasense.files import keep_copy, write_bytes
from metasense.pipeline import paths


def run(arguments: Namespace) -> None:
    profiles = {
        name: (files("metasense") / f"profiles/{name}.yaml").read_bytes() for name in PROFILES
    }
    if paths.PARAMS.exists() and paths.PARAMS.read_bytes() not in profiles.values():
        print(f"Your edited {paths.PARAMS} is kept as {keep_copy(paths.PARAMS)}.")
    write_bytes(paths.PARAMS, profiles[arguments.name])
    print(f"{paths.PARAMS} holds the {arguments.name} profile. `make run` or `dvc repro` runs it.")
