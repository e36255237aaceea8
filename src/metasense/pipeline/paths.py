"""Where stages write, relative to the project. `dvc.yaml` declares the same paths."""

from pathlib import Path

PARAMS = Path("params.yaml")
GRAPH = Path("dvc.yaml")
MODELS = Path("models")
# The folders for users' own files that the preflight depends on.
WATCHED = ("images", "models", "questions", "tables")
# What the `code` stage depends on, in a project that has metasense installed and not checked out.
CODE_STAMP = Path("metasense.txt")
FLOW_LOCK = Path(".dvc/tmp/metasense-flow.lock")
DATA = Path("data")
CODE = DATA / "code"
IMAGES = DATA / "images"
TABLES = DATA / "tables"
COSTS = DATA / "costs.json"
QUESTIONS = DATA / "questions.parquet"
CALIBRATION = DATA / "calibration"
WHY_NOT = "not_registered.txt"  # in a selector's folder
SUMMARY = DATA / "summary.md"
REPORT = DATA / "report.html"


def input_note(name: str) -> Path:
    return DATA / "inputs" / f"{name}.json"


def trials(expert: str, stream: str) -> Path:
    return DATA / "trials" / expert / f"{stream}.parquet"


def fitted(expert: str) -> Path:
    return DATA / "fitted" / expert


def selector(stream: str) -> Path:
    return DATA / "selectors" / stream


def metad(stream: str) -> Path:
    return DATA / "metad" / stream


def windows(stream: str) -> Path:
    return metad(stream) / "windows.csv"


def replay(stream: str) -> Path:
    return DATA / "replay" / stream


def arbiter(stream: str) -> Path:
    return replay(stream) / "arbiter.json"


def sweep(stream: str) -> Path:
    return DATA / "sweep" / stream


def cascade(stream: str) -> Path:
    return DATA / "cascade" / stream


def frozen(model: str) -> Path:
    return DATA / "frozen" / model


def grounding(name: str) -> Path:
    return DATA / "grounding" / name


def checkpoints(stage: str) -> Path:
    """Not an output of DVC's, which would delete it before the stage runs again."""
    return DATA / "checkpoints" / stage


def adapter(name: str) -> Path:
    return DATA / "adapters" / name


def answers(kind: str, name: str) -> Path:
    return DATA / "answers" / kind / f"{name}.parquet"


def metrics(stage: str) -> Path:
    if stage == "summary":  # it depends on the folder of the others
        return DATA / "headlines.json"
    return DATA / "metrics" / f"{stage.replace('@', '-')}.json"


def curves(stage: str) -> Path:
    return DATA / "plots" / f"{stage.replace('@', '-')}.csv"
