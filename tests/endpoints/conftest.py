import os

import pytest

from chat_server import chat_server


@pytest.fixture(autouse=True)
def _own_cache_and_no_proxy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("METASENSE_CACHE_DIR", str(tmp_path / "cache"))
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def server():
    with chat_server() as running:
        yield running
