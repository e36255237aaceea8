"""Register arbiters and adapters as MLflow models. They load from code, never from pickles."""

import io
import logging
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.models import ModelSignature
from mlflow.types.schema import Array, ColSpec, DataType, Schema

from metasense.files import PACKAGE
from metasense.tracking import store
from metasense.tracking.record import Model

_MADE = "metasense.made_at"
_SHARED = ["mlflow", "numpy", "pandas", "platformdirs", "pyarrow", "pydantic"]
_REQUIRED = {
    "arbiter": [*_SHARED, "filelock", "py-rattler"],
    "assistant": [*_SHARED, "accelerate", "peft", "scikit-learn", "torch", "transformers"],
}
_OUTPUTS = {
    "arbiter": {"expert": "string", "prediction": "string", "p_correct": "double"},
    "assistant": {"answer": "string", "confidence": "double"},
}
log = logging.getLogger(__name__)


def register(
    client: MlflowClient, experiment: str, run: str, model: Model, stored: Path, made_at: int
) -> None:
    if client.search_model_versions(f"name = '{model.name}' and tags.`{_MADE}` = '{made_at}'"):
        return
    mlflow.set_tracking_uri(store.tracking_uri())
    # MLflow prints progress bars and advice of its own.
    muted = io.StringIO()
    with redirect_stdout(muted), redirect_stderr(muted), mlflow.start_run(run, experiment):
        logged = mlflow.pyfunc.log_model(
            name=model.name,
            python_model=str(Path(__file__).with_name("served") / f"{model.kind}.py"),
            artifacts={"stored": str(stored)},
            signature=_signature(model),
            # No index has metasense, so its code travels with the model.
            code_paths=[str(PACKAGE)],
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in _REQUIRED[model.kind]
            ],
        )
        made = mlflow.register_model(logged.model_uri, model.name, tags={_MADE: str(made_at)})
    log.info("Registered models:/%s/%s.", model.name, made.version)


def _signature(model: Model) -> ModelSignature:
    inputs = [ColSpec(kind, name) for name, kind in model.columns.items()]
    if model.kind == "assistant":
        choices = ColSpec(Array(DataType.string), "choices", required=False)
        inputs = [ColSpec("string", "question"), choices]
    outputs = [ColSpec(kind, name) for name, kind in _OUTPUTS[model.kind].items()]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
