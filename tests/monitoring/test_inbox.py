import json
import os
import sqlite3
from contextlib import closing
from unittest.mock import ANY

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.metad import WindowEstimator
from metasense.monitoring import inbox
from metasense.monitoring.ledger import Ledger, open_ledger
from metasense.monitoring.watch import MonitorSettings

from streams import falling_expert

TRIALS = falling_expert(800, at=500)


@pytest.fixture
def monitor(tmp_path):
    def run(files, name="a", **settings):
        (folder := tmp_path / name / "inbox").mkdir(parents=True, exist_ok=True)
        for file, rows in files.items():
            rows.to_csv(folder / file, index=False)
        options = MonitorSettings(**{"settle_seconds": 0, "update_every": 100} | settings)
        with open_ledger(tmp_path / name / "state") as ledger:
            counted = inbox.count_new_files(folder, ledger, options)
            windows = [row for u in ledger.waiting("windows").values() for row in u["windows"]]
            return (
                counted,
                windows,
                list(ledger.waiting("events").values()),
                ledger.state("arbiter"),
            )

    return run


def drops_among(events):
    return [event for event in events if event["kind"].endswith("dropped")]


def test_where_files_end_changes_nothing(monitor, tmp_path):
    _, windows, events, arbiter = monitor({"all.csv": TRIALS}, "whole")
    monitor({"1.csv": TRIALS[:254], "2.csv": TRIALS[254:1110]})
    counted, *rest = monitor({"3.csv": TRIALS[1110:]})
    assert counted == (1, 245)
    assert rest == [windows, [event | {"file": ANY} for event in events], arbiter]
    assert (tmp_path / "a/state/arbiter.json").read_text() == arbiter
    (event,) = drops_among(events)
    assert (event["kind"], event["expert"]) == ("expert.accuracy-dropped", "falling")
    assert event["meta_d"] in [row["meta_d"] for row in windows if row["expert"] == "falling"]
    assert 500 < event["after_items"] <= 700

    estimator = WindowEstimator()
    for name, rows in TRIALS.groupby("expert"):
        estimator.observe(name, rows["confidence"], rows["correct"])
    assert windows[-1]["meta_d"] == pytest.approx(estimator.estimates()["falling"].meta_d)


def test_a_loss_of_sensitivity_alone_is_noticed(monitor):
    rows = falling_expert(1000, at=600, accuracy=0.8, sensitivity=0)
    (event,) = drops_among(monitor({"1.csv": rows})[2])
    assert (event["kind"], event["expert"]) == ("expert.sensitivity-dropped", "falling")


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_on_either_side_of_the_commit_counts_the_file_once(monitor, monkeypatch, committed):
    files = {"1.csv": TRIALS[:200], "2.csv": TRIALS[200:400]}
    undisturbed, commit = monitor(files, "whole"), Ledger.commit

    def crashing(ledger, entry, state, messages, items):
        # A message that cannot be written stops the transaction after its first changes.
        commit(ledger, entry, state, messages if committed else [("windows", object())], items)
        raise TypeError

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "commit", crashing)
        with pytest.raises(TypeError):
            monitor(files)
    counted, *rest = monitor({})
    assert counted == ((1, 100) if committed else (2, 200))
    assert rest == list(undisturbed[1:])


def test_counted_files_are_not_opened_again_and_copies_do_not_count(monitor, monkeypatch, tmp_path):
    monitor({"1.csv": TRIALS[:200]})
    os.utime(tmp_path / "a/inbox/1.csv", (1, 1))
    assert monitor({"copy.csv": TRIALS[:200]})[0] == (0, 0)
    monkeypatch.setattr(inbox, "sha256", lambda path: pytest.fail(f"{path} was read"))
    assert monitor({})[0] == (0, 0)


def test_a_file_that_is_still_growing_waits(monitor):
    assert monitor({"1.csv": TRIALS[:200], "2.csv.part": TRIALS[200:]}, settle_seconds=600)[0] == (
        0,
        0,
    )
    assert monitor({})[0] == (1, 100)


@pytest.mark.parametrize(
    ("name", "rows", "message"),
    [
        ("2.csv", TRIALS[200:220].drop(columns="expert")[::2], "has no expert column"),
        ("2.csv", TRIALS[200:220].drop(columns="confidence").assign(prediction=1), "had confid"),
        ("2.csv", TRIALS[200:220].assign(item=100), "repeats an earlier row with another answer"),
        ("2.csv", TRIALS[200:220].assign(confidence=4), "outside 0 to 1"),
        ("2.csv", pd.DataFrame({"a": [1]}), "no header"),
    ],
)
def test_a_bad_file_is_reported_once_and_holds_up_no_other(monitor, name, rows, message):
    monitor({"1.csv": TRIALS[:200]})
    assert monitor({name: rows, "3.csv": TRIALS[300:320]})[0] == (1, 10)
    (event,) = monitor({})[2]
    assert (event["kind"], event["file"]) == ("file.refused", name)
    assert message in event["message"]


def test_a_refused_file_counts_once_its_columns_are_named(monitor):
    assert monitor({"1.csv": TRIALS[:200].rename(columns={"confidence": "p"})})[0] == (0, 0)
    assert monitor({}, columns={"confidence": "p"})[0] == (1, 100)


def test_the_state_does_not_grow_with_the_history(monitor, tmp_path):
    monitor({"1.csv": falling_expert(3000, at=3000)}, update_every=500)
    with open_ledger(tmp_path / "a/state") as ledger:
        history = json.loads(ledger.state("watch"))["histories"]["steady"]
    assert (history["trials"], len(history["score"])) == (3000, 1400)


def test_a_ledger_from_a_later_release_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "monitor.db")) as database:
        database.execute("PRAGMA user_version = 4")
    with pytest.raises(MetasenseError, match=r"format 4\. Upgrade"), open_ledger(tmp_path):
        pass


def test_a_short_later_file_is_read_on_the_first_ones_scale(monitor, tmp_path):
    rng = np.random.default_rng(0)
    p = rng.random(102)
    rows = pd.DataFrame({"item": range(102), "expert": "a", "confidence": p, "prediction": p > 0.5})
    rows["label"] = rng.random(102) < p
    monitor({"1.csv": rows[:100], "2.csv": rows[100:]})
    with open_ledger(tmp_path / "a/state") as ledger:
        history = json.loads(ledger.state("watch"))["histories"]["a"]
    assert history["score"] == pytest.approx(np.maximum(p, 1 - p))


def test_errors_without_a_confidence_count_as_a_drop_in_accuracy(monitor):
    failing = (TRIALS["expert"] == "falling") & ~TRIALS["correct"] & (TRIALS["item"] >= 500)
    events = monitor({"1.csv": TRIALS.assign(confidence=TRIALS["confidence"].mask(failing))})[2]
    drops = [(e["kind"], e["expert"]) for e in drops_among(events)]
    assert drops == [("expert.accuracy-dropped", "falling")]


def test_a_ledger_that_ranked_by_a_grade_goes_on_without_it(monitor, tmp_path):
    graded = TRIALS.assign(score=TRIALS["correct"] * 1)
    monitor({"1.csv": graded[:400]})
    with open_ledger(tmp_path / "a/state") as ledger:
        state = json.loads(ledger.state("watch"))
        del state["layout"]["scale"], state["analysis"]
        state["layout"]["score"] = True
        for history in state["histories"].values():
            history["score"] = history["correct"]
        ledger.commit(ledger.entry("1.csv"), {"watch": json.dumps(state)}, [])
    counted, _, events, _ = monitor({"2.csv": graded[400:1000]})
    assert (counted, events) == ((1, 300), [])


def test_a_file_with_a_code_counts_once_that_is_named(monitor):
    coded = TRIALS[:200].assign(confidence=lambda t: t["confidence"].mask(t["item"] == 5, -1))
    assert "--missing=-1" in monitor({"1.csv": coded})[2][0]["message"]
    assert monitor({}, missing=["-1"])[0] == (1, 100)
