"""`metasense stage`"""

from argparse import Namespace

from metasense.stages.runner import run_stage


def run(arguments: Namespace) -> None:
    run_stage(arguments.name)
