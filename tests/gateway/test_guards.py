"""Who may call, how much they may send, and what a wrong start says."""

import socket
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from metasense.cli import main
from metasense.selection import Arbiter

from gateways import gateway

NEW = ("--arbiter", "arbiter.json", "--state", "state")
TOKEN = "a-token-that-is-long-enough"
CHOICE = {"answers": {"a": 0.9}}


@pytest.fixture(autouse=True)
def _arbiter(_beside_the_examples):
    Arbiter(["a", "b"]).save("arbiter.json")


def test_with_a_token_only_health_is_open(monkeypatch):
    monkeypatch.setenv("METASENSE_GATEWAY_TOKEN", TOKEN)
    with gateway(*NEW) as served:
        for header in ("", TOKEN, f"Bearer {TOKEN}x", "Bearer é"):
            assert served.request("POST", "/choose", CHOICE, {"Authorization": header})[0] == 401
        statuses = [served.request("GET", path)[0] for path in ("/status", "/metrics", "/health")]
        assert statuses == [401, 401, 200]
        allowed = {"Authorization": f"Bearer {TOKEN}", "Host": "gateway.example"}
        assert served.request("POST", "/choose", CHOICE, allowed)[0] == 200


def test_without_a_token_a_web_page_cannot_call():
    with gateway(*NEW) as served:
        for headers in ({"Origin": "https://a.example"}, {"Origin": "null"}, {"Host": "a.example"}):
            assert served.request("POST", "/choose", CHOICE, headers)[0] == 403
        assert served.request("POST", "/choose", CHOICE, {"Host": "localhost:1"})[0] == 200


def test_a_large_request_is_refused_before_it_has_come():
    with gateway(*NEW, "--max-request-bytes", 1000) as served:
        status, text = served.request("POST", "/choose", None, {"Content-Length": str(10**12)})
        assert (status, "at most 1,000 bytes" in text) == (413, True)
        assert served.request("POST", "/choose", iter([b" " * 600] * 3))[0] == 413
        assert served.request("POST", "/choose", b" " * 3_000_000)[0] == 413
        served.post("/choose", **CHOICE)


def test_prometheus_can_read_the_metrics():
    Arbiter(['a "b"\n']).save("arbiter.json")
    with gateway(*NEW) as served:
        served.post("/choose", answers={'a "b"\n': 0.9})
        families = text_string_to_metric_families(served.request("GET", "/metrics")[1])
    samples = {sample.name: sample for family in families for sample in family.samples}
    assert samples["metasense_decisions_total"].labels["expert"] == 'a "b"\n'
    assert samples["metasense_journal_pending"].value == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*NEW, "--host", "0.0.0.0"], "needs a token"),
        ([*NEW, "--host", ""], "needs a token"),
        (["--state", "state"], "no journal in state"),
        (["--arbiter", "none.json", "--state", "state"], "none.json: No such file"),
        (["--arbiter", "examples/answers.csv", "--state", "state"], "not whole JSON"),
        ([*NEW[:3], "arbiter.json"], "is a file"),
        ([*NEW[:3], "mysql://u:hunter2@localhost/d"], "such as postgresql://"),
        ([*NEW[:3], "postgresql://u:p@hunter2@localhost/d"], "as %40"),
        ([*NEW[:3], "host=localhost password=hunter2"], "as a URL"),
        ([*NEW, "--daily-dollars", "1"], "needs --endpoint"),
        ([*NEW, "--endpoint", "localhost:1", "a"], "no endpoint for b"),
        ([*NEW, "--endpoint", "localhost:1", "gpt"], "no expert gpt"),
        (
            [*NEW, "--endpoint", "localhost:1", "--model=a", "--model=b", "--daily-dollars=1"],
            "needs a's input_price",
        ),
    ],
)
def test_a_wrong_start_names_its_cause(flags, cause, capsys):
    assert main(["gateway", "--port=0", *flags]) == 1
    said = capsys.readouterr().err
    assert cause in said
    assert "hunter2" not in said
    assert not Path("state").exists()


def test_a_port_in_use_is_named(capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert main(["gateway", *NEW, f"--port={port}"]) == 1
    assert f"Cannot listen on 127.0.0.1, port {port}" in capsys.readouterr().err
