"""`metasense stage`"""

import os
from argparse import Namespace

from metasense.stages.runner import run_stage


def run(arguments: Namespace) -> None:
    # Huge pages spare torch a page fault for every 4 KB of each batch's activations.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    run_stage(arguments.name)
