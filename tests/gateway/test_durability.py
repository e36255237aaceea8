"""Nothing that was acknowledged is lost: to kill -9, a full disk, or a database's crash."""

import http.client
import itertools
import random
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from metasense.cli import main
from metasense.gateway import writer
from metasense.gateway.export import read_journal
from metasense.gateway.journal import Journal
from metasense.gateway.state import OwnClasses, State
from metasense.selection import Arbiter

from gateways import gateway, serving, start_process

NEW = ("--arbiter", "arbiter.json", "--state")
ANSWERS = {"a": 0.9, "b": 0.6}


@pytest.fixture(autouse=True)
def _arbiter(_beside_the_examples):
    costs = {"a": 1, "b": 5}
    arbiter = Arbiter(["a", "b"], policy="cascade", costs=costs, budget=3.0, max_error=0.3)
    arbiter.save("arbiter.json")


class Load:
    """Callers who send each request to any replica, and note what was acknowledged."""

    def __init__(self, replicas):
        self.decided, self.graded = set(), set()
        self._replicas, self._numbers = replicas, itertools.count()

    @contextmanager
    def running(self):
        stop = threading.Event()
        with ThreadPoolExecutor(8) as callers:
            running = [callers.submit(self._call, stop, seed) for seed in range(8)]
            try:
                yield
            finally:
                stop.set()
        for caller in running:
            caller.result()

    def wait_for(self, n_more):
        goal, deadline = len(self.graded) + n_more, time.monotonic() + 120
        while len(self.graded) < goal:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def _call(self, stop, seed):
        rng = random.Random(seed)
        while not stop.is_set():
            item, answers = f"item-{next(self._numbers)}", {"a": rng.random(), "b": rng.random()}
            if self._send(rng, "/choose", {"item": item, "answers": answers}):
                self.decided.add(item)
                correct = {name: rng.random() < p for name, p in answers.items()}
                for _ in range(2):
                    if self._send(rng, "/feedback", {"item": item, "correct": correct}):
                        self.graded.add(item)

    def _send(self, rng, path, body):
        with suppress(OSError, http.client.HTTPException):
            status, text = rng.choice(self._replicas).request("POST", path, body)
            assert status in (200, 503), text
            return status == 200
        return False

    def check_against(self, state):
        rows = read_journal(state).frame
        assert self.decided <= set(rows["item"])
        assert self.graded <= set(rows.dropna(subset="correct")["item"])
        assert not rows.duplicated(["item", "expert"]).any()


def learned_from_the_first_event(state):
    with closing(Journal(state)) as journal, journal.reading():
        journal.snapshot = lambda: None
        return State(journal, OwnClasses()).arbiter


def assert_all_have_the_journals_state(replicas, state):
    """Each in turn must decide as an arbiter does that has read the whole journal."""
    for replica in replicas:
        expected = learned_from_the_first_event(state).choose(ANSWERS)
        decision = replica.post("/choose", answers=ANSWERS)
        assert (decision["expert"], decision["p_correct"]) == (expected.expert, expected.p_correct)


def test_a_killed_gateway_has_lost_nothing():
    with serving(start_process(*NEW, "state")) as served, (load := Load([served])).running():
        load.wait_for(120)
        served.process.kill()
    load.check_against("state")
    with gateway(*NEW, "state") as served:
        assert len(load.graded) <= served.status()["feedback"] <= len(load.graded) + 8
        assert_all_have_the_journals_state([served], "state")


def test_a_full_disk_refuses_and_then_all_goes_on_as_if_those_requests_had_not_come():
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux, to limit another process's files")
    arbiter = Arbiter.load("arbiter.json")
    with serving(start_process(*NEW, "state")) as served:
        first = served.post("/choose", answers=ANSWERS)["item"]
        arbiter.choose(ANSWERS)
        most = resource.RLIM_INFINITY
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (0, most))
        assert "journal in state failed" in served.error("/choose", 503, answers=ANSWERS)
        served.error("/feedback", 503, item=first, correct=True)
        assert served.request("GET", "/health")[0] == 503
        assert served.status() == {"decisions": 1, "feedback": 0, "pending": 1}
        # Room for one more page is not enough to go on.
        nearly_full = Path("state/journal.db-wal").stat().st_size + 6000
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (nearly_full, most))
        assert served.request("GET", "/health")[0] == 503
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (most, most))
        assert served.request("GET", "/health")[0] == 200
        assert not served.post("/feedback", item=first, correct=False)["duplicate"]
        arbiter.learn(first, correct=False)
        decision, expected = served.post("/choose", answers=ANSWERS), arbiter.choose(ANSWERS)
    assert (decision["item"], decision["p_correct"]) == (expected.item, expected.p_correct)


@pytest.mark.slow
def test_replicas_share_postgresql_while_one_is_killed_and_the_database_crashes(
    postgresql, capsys, monkeypatch
):
    url = postgresql.new_database()
    processes = [start_process(*NEW, url), start_process(*NEW, url)]  # at the same moment
    with serving(processes[0]) as survivor, serving(processes[1]) as victim:
        with (load := Load([survivor, victim])).running():
            load.wait_for(150)
            victim.process.kill()
            load.wait_for(50)
            postgresql.crash()
            assert "password" not in survivor.error("/choose", 503, answers=ANSWERS)
            postgresql.start()
            load.wait_for(50)
        load.check_against(url)
        monkeypatch.setattr(writer, "EVENTS_BETWEEN_SNAPSHOTS", 100)
        with gateway("--state", url) as newcomer:
            assert newcomer.status() == survivor.status()
            assert_all_have_the_journals_state([survivor, newcomer, survivor], url)
            newcomer.post("/choose", answers=ANSWERS, item="a\0b")
            survivor.post("/feedback", item="a\0b", correct=True)
        with gateway("--state", url) as from_the_snapshot:
            assert_all_have_the_journals_state([from_the_snapshot], url)
    assert main(["journal", url.replace("-password", "-wrong"), "--out", "trials.csv"]) == 75
    said = capsys.readouterr().err
    assert "authentication failed" in said
    assert "the-databases" not in said


def test_a_format_1_journal_goes_on(tmp_path):
    Path("state").mkdir()
    with closing(sqlite3.connect("state/journal.db")) as database:
        database.executescript((Path(__file__).with_name("stored") / "journal-1.sql").read_text())
    with gateway("--state", "state") as served:
        assert served.status() == {"decisions": 3, "feedback": 1, "pending": 2}
        served.post("/feedback", item="chat", label="Paris")
        served.post("/feedback", item="waiting", correct=False)
    rows = read_journal("state").frame.query("selected")
    assert dict(zip(rows["item"], rows["correct"], strict=True)) == {
        "graded": 1,
        "waiting": 0,
        "chat": 1,
    }
