"""Where stages write, relative to the project. `dvc.yaml` declares the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
DATA = Path("data")
PREFLIGHT = DATA / "preflight.txt"
IMAGES = DATA / "images"
COSTS = DATA / "costs.json"
QUESTIONS = DATA / "questions.parquet"
CALIBRATION = DATA / "calibration"
COMPARISON = CALIBRATION / "comparison.csv"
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


def adapter(model: str) -> Path:
    return DATA / "adapters" / model


def answers(model: str, weights: str) -> Path:
    return DATA / "answers" / model / f"{weights}.parquet"


def metrics(stage: str) -> Path:
    return DATA / "metrics" / f"{stage.replace('@', '-')}.json"


def curves(stage: str) -> Path:
    return DATA / "plots" / f"{stage.replace('@', '-')}.csv"
