"""`metasense ui`"""

import os
from argparse import Namespace

from metasense.tracking import store


def run(arguments: Namespace) -> None:
    _, experiment = store.connect()
    if store.remote_address():
        print(store.ui_hint())
        return
    print(f"The runs: {store.runs_page(arguments.port, experiment)}", flush=True)
    command, variables = store.server_command(arguments.port)
    os.execve(command[0], command, os.environ | variables)
