"""Run a stage by its name in `dvc.yaml`, such as `images` or `expert@resnet18`."""

import time
from dataclasses import replace
from importlib import import_module

from metasense.errors import MetasenseError
from metasense.stages import paths, tracking
from metasense.stages.params import Params
from metasense.stages.params_file import load_params


def stage_names(params: Params) -> list[str]:
    repeated = {
        "expert": list(params.experts),
        **{kind: list(params.images.streams) for kind in ("metad", "replay", "sweep", "cascade")},
        **{kind: list(params.llm.models) for kind in ("frozen", "answer_base")},
        **{kind: list(params.llm.tuned) for kind in ("finetune", "answer_tuned")},
        "answer_hosted": list(params.llm.hosted),
    }
    once = ["preflight", "images", "costs", "questions", "calibration", "summary"]
    return once + [f"{kind}@{key}" for kind, keys in repeated.items() for key in keys]


def run_stage(stage: str) -> None:
    # Every stage checks all the params, so a late stage's typo stops the first that runs.
    params = load_params(paths.PARAMS)
    if stage not in (names := stage_names(params)):
        raise MetasenseError(f"There is no stage {stage}. These params give {', '.join(names)}.")
    started = time.time()
    kind, *key = stage.split("@")
    try:
        outcome = import_module(f"metasense.stages.{kind}").run(params, *key)
    except FileNotFoundError as error:
        raise MetasenseError(
            f"{stage} needs {error.filename or error}, which is not there. "
            f"`dvc repro {stage}` runs the stages before it too."
        ) from error
    outcome.save(stage)
    outcome = replace(outcome, artifacts=[*outcome.artifacts, paths.PARAMS])
    tracking.record(stage, params.profile, outcome, started)
