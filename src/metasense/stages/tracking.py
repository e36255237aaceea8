"""Record each stage as an MLflow run."""

import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from metasense.errors import MetasenseError, first_line

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from metasense.stages.outcome import Outcome

log = logging.getLogger(__name__)


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{_store() / 'mlflow.db'}"


def ui_hint() -> str:
    uri = _without_password(tracking_uri())
    if uri.startswith("http"):
        return f"MLflow's UI: {uri}"
    program = shutil.which("metasense", path=Path(sys.executable).parent) or "metasense"
    if Path(program).is_relative_to(Path.cwd()):
        program = os.path.relpath(program)
    return f"MLflow's UI: run `{shlex.quote(program)} ui`, then open http://127.0.0.1:5000"


def check_tracking() -> None:
    try:
        _connect()
    except Exception as error:  # MLflow passes on errors of HTTP, SQL and the file system
        raise MetasenseError(
            f"MLflow at {_without_password(tracking_uri())} does not answer "
            f"({_without_password(first_line(error))}). Start it, or correct or unset "
            "MLFLOW_TRACKING_URI."
        ) from error


def record(stage: str, profile: str, outcome: "Outcome", started: float) -> None:
    """A failure here only warns, since failing the stage would throw its work away."""
    try:
        _record(stage, profile, outcome, started)
    except Exception as error:
        cause = _without_password(first_line(error))
        log.warning(
            "%s is done, but MLflow has no record of it (%s). `dvc repro -f -s %s` runs it again.",
            *(stage, cause, stage),
        )


def _record(stage: str, profile: str, outcome: "Outcome", started: float) -> None:
    from mlflow.entities import Metric, Param

    finished = time.time()
    client, experiment = _connect()
    tags = {"stage": stage, "profile": profile} | _git_tags()
    run = client.create_run(experiment, int(started * 1000), tags, run_name=stage).info.run_id
    numbers = _flat(outcome.metrics, "/") | {"seconds": finished - started}
    points = [(key, 0, value) for key, value in numbers.items() if _is_number(value)]
    points += [(f"{p.chart}/{p.series}", p.step, p.value) for p in outcome.points().itertuples()]
    status = "FAILED"
    try:
        client.log_batch(
            run,
            metrics=[
                Metric(re.sub(r"[^\w/.-]", "_", key), float(value), int(finished * 1000), int(step))
                for key, step, value in points
            ],
            params=[Param(key, str(value)) for key, value in _flat(outcome.params, ".").items()],
        )
        for path in outcome.artifacts:
            (client.log_artifacts if path.is_dir() else client.log_artifact)(run, str(path))
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)


def _connect() -> tuple["MlflowClient", str]:
    # The default retries keep a stage waiting for minutes on a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    from mlflow import MlflowClient

    artifacts = None
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        _store().mkdir(exist_ok=True)
        artifacts = (_store() / "artifacts").as_uri()
    client = MlflowClient(tracking_uri())
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "metasense"
    if (experiment := client.get_experiment_by_name(name)) is None:
        return client, client.create_experiment(name, artifacts)
    return client, experiment.experiment_id


def _store() -> Path:
    # Under `dvc exp run --temp` the working folder is thrown away, and DVC_ROOT is the project.
    return Path(os.environ.get("DVC_ROOT") or ".").resolve() / ".mlflow"


def _git_tags() -> dict[str, str]:
    try:
        git = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return {}
    return {"mlflow.source.git.commit": git.stdout.decode().strip()}


def _flat(nested: dict[str, Any], separator: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, BaseModel):
            value = value.model_dump()
        if isinstance(value, dict):
            flat |= {f"{key}{separator}{k}": v for k, v in _flat(value, separator).items()}
        else:
            flat[key] = value
    return flat


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)
