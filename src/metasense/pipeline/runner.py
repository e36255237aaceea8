"""Run a stage by its name in `dvc.yaml`, such as `images` or `expert@resnet18`."""

from importlib import import_module
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.pipeline import paths
from metasense.pipeline.inputs import link_untracked
from metasense.pipeline.mlflow_records import record_failure, record_stage, record_start
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.stage_kinds import stage_named
from metasense.pipeline.stamp import warn_of_stale_stamp
from metasense.pipeline.work_folders import clear_work


def run_stage(stage: str, params: Params) -> None:
    opened = record_start(stage, params)
    try:
        outcome = _run(stage, params)
        outcome.save(stage)
    except (Exception, KeyboardInterrupt) as error:
        record_failure(opened, params, error)
        raise
    record_stage(opened, params, outcome)
    clear_work(stage)


def run_shard(stage: str, params: Params, shard: slice) -> None:
    """Do a part of the stage's work, which the stage then finds done. It leaves no record."""
    if not stage_named(stage).kind.has_shards:
        raise MetasenseError("Only an expert's stage has shards.")
    kind, key = stage.split("@")
    import_module(f"metasense.stages.{kind}").run_shard(params, key, shard)


def _run(stage: str, params: Params) -> Outcome:
    warn_of_stale_stamp()
    for folder in paths.WATCHED:
        link_untracked(Path(folder))
    kind, *key = stage.split("@")
    try:
        return import_module(f"metasense.stages.{kind}").run(params, *key)
    except FileNotFoundError as error:
        raise MetasenseError(
            f"{stage} needs {error.filename or error}, which is not there. "
            f"`dvc repro {stage}` runs the stages before it too."
        ) from error
