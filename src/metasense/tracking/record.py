"""What is to be logged to one MLflow run."""

import math
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

Point = tuple[str, int, float]  # a metric's name, step and value


class Model(BaseModel):
    """One to register. `served/KIND.py` loads it from the run's artifact of that name."""

    kind: Literal["arbiter", "assistant", "selector"]
    name: str
    artifact: str
    columns: dict[str, Literal["binary", "double", "doubles", "string"]] = {}  # its inputs
    keep_versions: int | None = None


class Record(BaseModel):
    """Records with one key go to one run, and sending one twice logs nothing twice."""

    format: Literal[1] = 1
    key: str
    name: str
    parent: str | None = None  # its key
    started: float
    finished: float = Field(default_factory=time.time)
    status: Literal["RUNNING", "FINISHED", "FAILED", "KILLED"] = "FINISHED"
    tags: dict[str, str] = {}
    params: dict[str, str] = {}
    points: list[Point] = []
    models: list[Model] = []

    def ended(self, *, well: bool) -> "Record":
        end = {"status": "FINISHED" if well else "FAILED", "finished": time.time()}
        return self.model_copy(update=end)


def flat(nested: Mapping[str, Any], separator: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, BaseModel):
            value = value.model_dump()
        if isinstance(value, dict):
            found |= {f"{key}{separator}{k}": v for k, v in flat(value, separator).items()}
        else:
            found[key] = value
    return found


def as_params(nested: Mapping[str, Any]) -> dict[str, str]:
    return {key: str(value) for key, value in flat(nested, ".").items()}


def as_points(points: Iterable[tuple[str, int, float | None]]) -> list[Point]:
    """Those with a value, under names that MLflow takes."""
    return [
        (re.sub(r"[^\w/.-]", "_", name), int(step), float(value))
        for name, step, value in points
        if value is not None and math.isfinite(value)
    ]


def arbiter_model(name: str, artifact: str, experts: Iterable[str], *, predictions: bool) -> Model:
    model = Model(kind="arbiter", name=f"metasense-arbiter-{name}", artifact=artifact)
    for expert in experts:
        model.columns[expert] = "double"
        if predictions:
            model.columns[f"{expert}.prediction"] = "string"
    return model
