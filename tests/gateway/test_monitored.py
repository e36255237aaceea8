import pytest

from metasense.selection import Arbiter

from gateways import gateway
from monitored_inbox import Monitor


@pytest.mark.slow
def test_the_monitor_reads_postgresql_and_keeps_no_password(
    postgresql, tmp_path, capsys, monkeypatch
):
    monkeypatch.setenv("OUR_JOURNAL", url := postgresql.new_database())
    monitor = Monitor(tmp_path, capsys)
    Arbiter(["a", "b"]).save("arbiter.json")
    with gateway("--arbiter", "arbiter.json", "--state", url) as serving:
        decision = serving.post("/choose", answers={"a": 0.9, "b": 0.4})
        assert monitor({}, "--journal-env", "OUR_JOURNAL")["new_items"] == 1
        serving.post("/feedback", item=decision["item"], correct=False)
        assert monitor({}, "--journal-env", "OUR_JOURNAL")["new_items"] == 0
    assert monitor.grades() == {decision["expert"]: [False]}
    password = url.partition("@")[0].rpartition(":")[2]
    assert password.encode() not in (monitor.state / "monitor.db").read_bytes()
