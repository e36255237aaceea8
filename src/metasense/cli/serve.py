"""`metasense serve`"""

from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

from metasense.service.servers import serve


def run(arguments: Namespace) -> None:
    for package in ("prefect", "psutil"):
        if find_spec(package) is None:
            raise ModuleNotFoundError(name=package)
    with suppress(KeyboardInterrupt):
        serve(arguments.prefect_port, arguments.mlflow_port)
    print("Stopped.")
