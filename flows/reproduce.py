"""The pipeline as a Prefect flow: one task for each stage of `dvc.yaml`."""

import os
import subprocess
import sys
from collections import deque
from graphlib import TopologicalSorter
from pathlib import Path

from metasense import telemetry

telemetry.switch_off()
# Prefect's temporary server misses its default of 20 s on a busy machine.
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")

from dvc.repo import Repo
from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed, State

from metasense.errors import MetasenseError
from metasense.stages import paths
from metasense.stages.params_file import load_params

PROJECT = Path(__file__).resolve().parents[1]


def stage_graph(project: Path) -> dict[str, list[str]]:
    """Each stage, and the stages whose outputs it reads."""
    with Repo(str(project)) as repo:
        graph = repo.index.graph
        return {
            stage.addressing: [earlier.addressing for earlier in graph.successors(stage)]
            for stage in graph
        }


# DVC decides what is up to date, so Prefect must not cache.
@task(task_run_name="{stage}", cache_policy=NO_CACHE)
def run_stage(stage: str, project: Path) -> State:
    log = get_run_logger()
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "METASENSE_QUIET_SUMMARY": "1",
    }
    last_lines: deque[str] = deque(maxlen=5)
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", "--wait-for-lock", "repro", "--single-item", stage],
        cwd=project,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as dvc:
        for line in filter(None, map(str.strip, dvc.stdout or [])):
            log.info("%s", line)
            last_lines.append(line)
    return Failed(message="\n".join(last_lines)) if dvc.returncode else Completed()


@flow
def reproduce(project: Path = PROJECT) -> State:
    """Bring every stage up to date, as `dvc repro` does."""
    project = project.resolve()
    try:
        load_params(project / paths.PARAMS)
    except MetasenseError as error:
        return Failed(message=str(error))
    graph = stage_graph(project)
    states: dict[str, State] = {}
    for stage in TopologicalSorter(graph).static_order():
        earlier = [states[name] for name in graph[stage]]
        states[stage] = run_stage(stage, project, wait_for=earlier, return_state=True)
        if not states[stage].is_completed():
            return Failed(message=f"Stage {stage} failed.")
    get_run_logger().info("\n%s", (project / paths.SUMMARY).read_text(encoding="utf-8"))
    return Completed()


if __name__ == "__main__":
    sys.exit(0 if reproduce(return_state=True).is_completed() else 1)
