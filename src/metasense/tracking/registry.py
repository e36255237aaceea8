"""Register what the pipeline fitted as MLflow models. They load from code, never from pickles."""

import io
import logging
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import requires, version
from pathlib import Path

import mlflow
from mlflow import MlflowClient
from mlflow.models import ModelSignature
from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema
from packaging.requirements import Requirement

from metasense.deployment.bundle import Card
from metasense.files import PACKAGE
from metasense.tracking import store
from metasense.tracking.pruning import MADE_AT
from metasense.tracking.record import Model

_SHARED = ["mlflow", "numpy", "pandas", "platformdirs", "pyarrow", "pydantic"]
_OF_LANGUAGE_MODELS = ["accelerate", "peft", "scikit-learn", "torch", "transformers"]
_OF_BACKENDS = {
    "torchvision": ["timm", "torch", "torchvision"],
    "timm": ["timm", "torch", "torchvision"],
    "open_clip": ["open_clip_torch", "torch", "torchvision", "transformers"],
    "transformers": ["protobuf", "sentencepiece", "torch", "torchvision", "transformers"],
    "python": ["huggingface-hub", "safetensors", "torch"],
    "transformers_text": ["torch", "transformers"],
    "language_model": _OF_LANGUAGE_MODELS,
    "endpoint": ["openai"],
    "sklearn": ["skops"],
    "custom": [],
}
_OUTPUTS = {
    "arbiter": {"expert": "string", "prediction": "string", "p_correct": "double"},
    "selector": {"prediction": "string", "p_correct": "double", "expert": "string"},
    "assistant": {"answer": "string", "confidence": "double", "flags": "string"},
}
log = logging.getLogger(__name__)


def register(
    client: MlflowClient, experiment: str, run: str, model: Model, stored: Path, made_at: int
) -> None:
    if client.search_model_versions(f"name = '{model.name}' and tags.`{MADE_AT}` = '{made_at}'"):
        return
    mlflow.set_tracking_uri(store.tracking_uri())
    # MLflow prints progress bars and advice of its own.
    muted = io.StringIO()
    with redirect_stdout(muted), redirect_stderr(muted), mlflow.start_run(run, experiment):
        logged = mlflow.pyfunc.log_model(
            name=model.name,
            python_model=str(Path(__file__).with_name("served") / f"{model.kind}.py"),
            artifacts={"stored": str(stored)},
            signature=_signature(model, stored),
            # No index has metasense, so its code travels with the model.
            code_paths=[str(PACKAGE)],
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in _required(model, stored)
            ],
        )
        made = mlflow.register_model(logged.model_uri, model.name, tags={MADE_AT: str(made_at)})
    log.info("Registered models:/%s/%s.", model.name, made.version)


def _required(model: Model, stored: Path) -> list[str]:
    if model.kind == "assistant":
        return [*_SHARED, *_OF_LANGUAGE_MODELS]
    if model.kind == "arbiter":
        return [*_SHARED, "filelock", "py-rattler"]
    base = [Requirement(line) for line in requires("metasense") or []]
    names = {"mlflow", *(need.name for need in base if not need.marker or need.marker.evaluate())}
    for expert in Card.read(stored).experts.values():
        names.update(_OF_BACKENDS[expert["backend"]])
    return sorted(names)


def _signature(model: Model, stored: Path) -> ModelSignature:
    inputs = [
        ColSpec(Array(DataType.double), name, required=False)
        if kind == "doubles"
        else ColSpec(kind, name)
        for name, kind in model.columns.items()
    ]
    item_kind = Card.read(stored).kind if model.kind == "selector" else None
    if model.kind == "assistant" or item_kind == "questions":
        choices = ColSpec(Array(DataType.string), "choices", required=False)
        inputs = [ColSpec("string", "question"), choices]
    if model.kind == "assistant":
        inputs.append(ColSpec("string", "context", required=False))
    if item_kind == "rows":
        # MLflow would refuse whole numbers for doubles, and an empty cell for a string.
        inputs = [ColSpec(AnyType(), name) for name in model.columns]
    outputs = [ColSpec(kind, name) for name, kind in _OUTPUTS[model.kind].items()]
    return ModelSignature(Schema(list(inputs)), Schema(list(outputs)))
