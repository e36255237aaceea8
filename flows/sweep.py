"""Run the pipeline at each point of a grid of params, as DVC experiments."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from metasense import telemetry

telemetry.switch_off()

from prefect import flow
from prefect.states import State

from metasense.service.flow_run import in_project, run_as_script
from metasense.service.sweeping import sweep_grid

PROJECT = Path(__file__).resolve().parents[1]


@flow
def sweep(grid: dict[str, list[Any]]) -> State:
    """Run one DVC experiment, and one MLflow run, for each combination of values.

    Args:
        grid: A list of values for each param, as in {"replay.linucb.alpha": [0.1, 1.0]}.
    """
    return in_project(PROJECT, lambda: sweep_grid(grid))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grid", type=json.loads, help='as in {"replay.linucb.alpha": [0.1, 1.0]}')
    sys.exit(run_as_script(sweep, parser))
