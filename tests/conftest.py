import os
from pathlib import Path

import pytest

from metasense import telemetry

telemetry.switch_off()


@pytest.fixture(autouse=True)
def _away_from_the_users_servers(monkeypatch):
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "PREFECT_API_URL", "DVC_ROOT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data_dir():
    if not (folder := os.environ.get("METASENSE_DATA_DIR")):
        pytest.skip("needs the public data sets; set METASENSE_DATA_DIR to their folder")
    return Path(folder)
