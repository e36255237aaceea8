import json
import logging
import os
from pathlib import Path

import pytest
from filelock import FileLock

from metasense import telemetry

from projects import Project, tiny_project

telemetry.switch_off()

# Workers take whole files. If these came last, one worker would be left alone with them.
LONGEST_FILES = (
    "pipeline/test_end_to_end.py",
    "service/test_servers.py",
    "release/test_upgrade.py",
    "pipeline/test_crashes.py",
    "pipeline/test_own_data.py",
    "test_installed.py",
    "test_selftest.py",
    "pipeline/test_dvc.py",
)


def pytest_collection_modifyitems(items):
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


@pytest.fixture(autouse=True)
def _away_from_the_users_servers(monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "PREFECT_API_URL", "DVC_ROOT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data_dir():
    if not (folder := os.environ.get("METASENSE_DATA_DIR")):
        pytest.skip("needs the public data sets; set METASENSE_DATA_DIR to their folder")
    return Path(folder)


@pytest.fixture(scope="session")
def reference(data_dir):
    """Results of other implementations, from a folder beside the data."""

    def load(name):
        if not (path := data_dir.parent / "reference" / f"{name}.json").is_file():
            pytest.skip(f"needs {path.name} in a folder `reference` beside METASENSE_DATA_DIR")
        return json.loads(path.read_text(encoding="utf-8"))

    return load


@pytest.fixture(autouse=True)
def _logging_as_in_a_new_process():
    """The command line takes over our logger, and tests call it in this process."""
    log = logging.getLogger("metasense")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.INFO)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, worker_id):
    """A user's project after one undisturbed `dvc repro`. Tests work on copies of it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "tiny project"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            (project := tiny_project(folder)).run("dvc", "repro")
            project.commit()
    assert (folder / "data/report.html").exists()
    return Project(folder)
