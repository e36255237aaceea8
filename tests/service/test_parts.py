import http.client
import socket
import urllib.error

import pytest

from metasense.cli import main
from metasense.errors import MetasenseError, is_transient
from metasense.pipeline.inputs import note_files
from metasense.service.resources import CPU_COUNT, Resources, need_of

from helpers import profile


def caused_by(cause):
    (error := MetasenseError("ours")).__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("status", "transient"), [(403, False), (404, False), (429, True), (503, True)]
)
def test_only_a_busy_servers_refusal_is_transient(status, transient):
    refusal = urllib.error.HTTPError("", status, "", http.client.HTTPMessage(), None)
    assert is_transient(caused_by(refusal)) == transient


def test_a_lost_connection_is_transient_and_a_missing_file_is_not():
    assert is_transient(caused_by(ConnectionResetError()))
    assert not is_transient(caused_by(FileNotFoundError()))


def test_stages_share_a_machine_by_their_threads_and_weights(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    params, experts = profile("quick"), ["expert@resnet18", "expert@dinov2"]
    assert not Resources(CPU_COUNT, 64).hold(need_of(stage, params) for stage in experts)
    params = params.model_copy(
        update={"hardware": params.hardware.model_copy(update={"threads": 1})}
    )
    assert Resources(2, 5.1).hold(need_of(stage, params) for stage in experts)
    with (weights := tmp_path / "weights").open("wb") as file:
        file.truncate(50_000_000)
    note_files("expert-dinov2", {"weights": weights})
    assert not Resources(2, 5.1).hold(need_of(stage, params) for stage in experts)


def test_a_stage_that_a_user_added_counts_as_a_light_one():
    assert need_of("my_plots@2024", profile("quick")) == need_of("images", profile("quick"))


def test_serve_names_a_port_that_is_taken(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["init", "."])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", "--prefect-port", str(taken.getsockname()[1])]) == 1
    assert "Choose another with --prefect-port" in capsys.readouterr().err
