"""Where stages write, relative to the project. `dvc.yaml` declares the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
DATA = Path("data")
PREFLIGHT = DATA / "preflight.txt"
IMAGES = DATA / "images"
COSTS = DATA / "costs.json"
QUESTIONS = DATA / "questions.parquet"
CALIBRATION = DATA / "calibration"
SUMMARY = DATA / "summary.md"


def trials(expert: str, stream: str) -> Path:
    return DATA / "trials" / expert / f"{stream}.parquet"


def windows(stream: str) -> Path:
    return DATA / "metad" / stream / "windows.csv"


def checkpoints(stream: str) -> Path:
    return DATA / "replay" / stream / "checkpoints.csv"


def sweep(stream: str) -> Path:
    return DATA / "sweep" / stream


def cascade(stream: str) -> Path:
    return DATA / "cascade" / stream


def frozen(model: str) -> Path:
    return DATA / "frozen" / model


def training_checkpoint(name: str) -> Path:
    """Not an output of DVC's, which would delete it before the stage runs again."""
    return DATA / "checkpoints" / f"{name}.safetensors"


def adapter(name: str) -> Path:
    return DATA / "adapters" / name


def answers(kind: str, name: str) -> Path:
    return DATA / "answers" / kind / f"{name}.parquet"


def metrics(stage: str) -> Path:
    return DATA / "metrics" / f"{stage.replace('@', '-')}.json"


def curves(stage: str) -> Path:
    return DATA / "plots" / f"{stage.replace('@', '-')}.csv"
