import pytest

from metasense.cli import main

from helpers import profile_path


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working folder with the quick profile's params."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_bytes(profile_path("quick").read_bytes())
    return tmp_path


@pytest.fixture
def error_of(capsys):
    def run(*arguments):
        assert main(list(arguments)) == 1
        return capsys.readouterr().err

    return run
