"""`metasense ui`"""

import os
from argparse import Namespace

from metasense.tracking import store


def run(arguments: Namespace) -> None:
    store.connect()
    if store.remote_address():
        print(store.ui_hint())
        return
    command, variables = store.server_command(arguments.port)
    os.execve(command[0], command, os.environ | variables)
