"""`metasense ui`"""

import os
import sys
from argparse import Namespace

from metasense.stages.tracking import check_tracking, tracking_uri, ui_hint


def run(arguments: Namespace) -> None:
    check_tracking()
    if tracking_uri().startswith("http"):
        print(ui_hint())
        return
    # Not an argument, where a database's password would show in the process list.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = tracking_uri()
    # Viewing runs needs none of the job runner's processes.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    address = ["--host", "127.0.0.1", "--port", str(arguments.port)]
    os.execv(sys.executable, [sys.executable, "-m", "mlflow", "server", "--workers", "1", *address])
