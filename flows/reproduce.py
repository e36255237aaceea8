"""Bring every stage of `dvc.yaml` up to date, with one task for each."""

import argparse
import sys
from pathlib import Path

from metasense import telemetry

telemetry.switch_off()

from prefect import flow
from prefect.states import State

from metasense.service.flow_run import in_project, run_as_script
from metasense.service.reproducing import reproduce_pipeline
from metasense.service.resources import machine

PROJECT = Path(__file__).resolve().parents[1]


@flow
def reproduce(
    scheduler: str | None = None, cores: int | None = None, memory_gb: float | None = None
) -> State:
    """Bring every stage up to date, as `dvc repro` does.

    Args:
        scheduler: A Dask scheduler's address. Without one, stages run on this machine.
        cores: How many of this machine's cores the stages share. All by default.
        memory_gb: How much of its memory they share. All by default.
    """
    return in_project(PROJECT, lambda: reproduce_pipeline(scheduler, machine(cores, memory_gb)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="Dask's")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--memory-gb", type=float)
    sys.exit(run_as_script(reproduce, parser))
