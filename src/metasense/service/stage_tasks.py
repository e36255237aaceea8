"""The tasks of a pipeline run. They may run on another machine that shares the project's folder."""

from pathlib import Path

from prefect import task
from prefect.states import Completed, State

from metasense.service.commands import TASK_OPTIONS, dvc, run_command

CACHED = "Cached"
RUNS = "Running stage"


@task(name="stage", task_run_name="{stage}", **TASK_OPTIONS)
def stage_task(stage: str, project: Path, variables: dict[str, str], *, fresh: bool) -> State:
    """`fresh` spares starting DVC where it has just said that the stage is up to date."""
    if not fresh:
        ended = run_command(dvc("repro", "--single-item", stage), project, variables)
        if failure := ended.failure():
            return failure
        if ended.said(RUNS):
            return Completed()
    return Completed(name=CACHED, message="DVC has its outputs already.")


@task(name="shard", task_run_name="{stage} shard {shard}", **TASK_OPTIONS)
def shard_task(stage: str, shard: str, project: Path) -> State:
    ended = run_command(["metasense", "stage", stage, "--shard", shard], project, {})
    return ended.failure() or Completed()
