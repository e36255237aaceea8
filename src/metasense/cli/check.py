"""`metasense check`"""

from argparse import Namespace

from metasense.stages import paths
from metasense.stages.mending import remove_cut_files
from metasense.stages.params_file import load_params


def run(_: Namespace) -> None:
    remove_cut_files()
    print(f"{paths.PARAMS} is valid (profile {load_params(paths.PARAMS).profile}).")
