"""`metasense send`"""

from argparse import Namespace

from metasense.tracking import outbox


def run(_: Namespace) -> None:
    sent = outbox.send()
    print(f"MLflow has the {sent} records that waited." if sent else "No record waits here.")
