"""`/choose` and `/feedback`, beside the arbiter in a program and in a replay."""

import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.gateway import writer
from metasense.gateway.export import read_journal
from metasense.selection import Answer, Arbiter, replay_trials
from metasense.selection.replica import Replica
from metasense.trials import read_trials

from gateways import gateway

NEW = ("--arbiter", "arbiter.json", "--state", "state")
TWO = {"a": {"confidence": 0.9, "prediction": "x"}, "b": {"confidence": 0.6, "prediction": "y"}}


@pytest.fixture
def served():
    Arbiter(["a", "b"]).save("arbiter.json")
    with gateway(*NEW) as running:
        yield running


def stored_bytes():
    return b"".join(file.read_bytes() for file in Path("state").iterdir())


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("answers", {"max_error": 0.1}),
        ("answers", {"policy": "cascade", "budget": 5.0}),
        ("requests", {"policy": "router", "budget": 5.0}),
    ],
)
def test_it_chooses_as_a_replay_does_across_a_restart(file, settings, monkeypatch):
    monkeypatch.setattr(writer, "EVENTS_BETWEEN_SNAPSHOTS", 50)
    table = pd.read_csv(f"examples/{file}.csv")
    table = table[table["item"].isin(table["item"].unique()[:130])]
    if "cost" not in table:
        table["cost"] = table["expert"].map({"small": 1.0, "large": 10.0})
    if "label" in table:
        table["correct"] = table["prediction"] == table["label"]
    costs = table.groupby("expert", sort=False)["cost"].mean().to_dict()
    replay = replay_trials(table, burn_in=20, delay=3, **settings)
    Arbiter(list(costs), costs=costs, burn_in=20, **settings).save("arbiter.json")
    items = [rows.to_dict("records") for _, rows in table.groupby("item", sort=False)]
    decisions = []
    for part in (range(70), range(70, len(items))):
        with gateway(*NEW) as served:
            for place in part:
                fields = ("confidence", "prediction", "cost")
                answers = {r["expert"]: {f: r[f] for f in fields if f in r} for r in items[place]}
                text = items[place][0].get("input")
                decisions.append(served.post("/choose", answers=answers, input=text))
                if place >= 3:
                    due = {
                        r["expert"]: r.get("correct", r.get("quality")) for r in items[place - 3]
                    }
                    served.post("/feedback", item=decisions[place - 3]["item"], correct=due)
            status = served.status()
    assert [decision["expert"] for decision in decisions[20:]] == list(replay.choices["chosen"])
    assert len({decision["expert"] for decision in decisions[20:]}) > 1
    if "max_error" in settings:
        assert [d["abstained"] for d in decisions[20:]] == list(replay.choices["abstained"])
    assert status == {"decisions": 130, "feedback": 127, "pending": 3}
    if text:
        assert text.encode() not in stored_bytes()


@pytest.mark.parametrize("policy", ["fusion", "lints"])
def test_it_ends_with_the_state_of_the_same_arbiter_in_a_program(policy):
    arbiter = Arbiter(["a", "b"], policy=policy, classes=["x", "y", "z"], burn_in=5)
    arbiter.save("arbiter.json")
    rng = np.random.default_rng(0)
    with gateway(*NEW) as served:
        for _ in range(30):
            rows = {name: rng.dirichlet([1, 1, 1]).tolist() for name in "ab"}
            ours = arbiter.choose({name: Answer(probabilities=p) for name, p in rows.items()})
            theirs = served.post(
                "/choose", answers={n: {"probabilities": p} for n, p in rows.items()}
            )
            assert theirs == json.loads(json.dumps(asdict(ours)))
            label = str(rng.choice(["x", "y", "z"]))
            arbiter.learn(ours, label=label)
            served.post("/feedback", item=ours.item, label=label)
    assert main(["journal", "state", "--save", "later.json", "--out", "trials.csv"]) == 0
    assert Path("later.json").read_text() == arbiter.to_json()
    matrix = read_trials("trials.csv", classes=["x", "y", "z"]).matrix()
    assert (matrix.classes, matrix.probabilities.shape) == (("x", "y", "z"), (30, 2, 3))


def test_classes_that_a_file_made_text_may_be_sent_as_numbers():
    Arbiter(["a"], classes=["0", "1"]).save("arbiter.json")
    with gateway(*NEW) as served:
        served.post("/choose", item=5, answers={"a": {"prediction": 1, "probabilities": [0, 1]}})
        served.post("/feedback", item=5, label=1)
        assert served.post("/feedback", item=5, label="1")["duplicate"]
    assert list(read_journal("state").frame["correct"]) == [1]


def test_the_summary_is_of_the_decisions(capsys):
    Arbiter(["a", "b"], costs={"a": 1, "b": 2}, abstain_below=0.5).save("arbiter.json")
    with gateway(*NEW) as served:
        decisions = [served.post("/choose", answers={"a": p}) for p in (0.99, 0.99, 0.01, 0.99)]
        for decision, correct in zip(decisions, (True, False, False), strict=False):
            served.post("/feedback", item=decision["item"], correct=correct)
    assert main(["journal", "state", "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    shares = [summary[name]["value"] for name in ("coverage", "accuracy", "error")]
    assert shares == pytest.approx([3 / 4, 1 / 3, 1 / 2])
    assert summary["mean_p_correct"] == pytest.approx(
        np.mean([d["p_correct"] for d in decisions[:3]])
    )
    assert summary["mean_cost"] == np.mean([decision["cost"] for decision in decisions])


def test_a_request_sent_twice_counts_once(served):
    first = served.post("/choose", answers=TWO, item=7)
    assert served.post("/choose", answers=TWO, item=7) == first
    assert "has been decided" in served.error("/choose", 409, answers={"a": 0.5}, item="7")
    assert served.post("/feedback", item=7, label="x") == {"item": 7, "duplicate": False}
    assert served.post("/feedback", item="7", label="x")["duplicate"]
    assert "other feedback" in served.error("/feedback", 409, item=7, label="y")
    assert served.status() == {"decisions": 1, "feedback": 1, "pending": 0}


def test_an_automatic_number_is_never_one_that_was_given(served):
    given = [served.post("/choose", answers=TWO, item=item)["item"] for item in (2, "3")]
    automatic = [served.post("/choose", answers=TWO)["item"] for _ in range(3)]
    assert len(set(map(str, given + automatic))) == 5


def test_feedback_is_learned_however_late_and_also_on_items_saved_with_the_arbiter():
    arbiter = Arbiter(["a", "b"], max_pending=1)
    arbiter.choose({"a": 0.9, "b": 0.2}, item="earlier")
    arbiter.save("arbiter.json")
    with gateway(*NEW) as served:
        before = [served.post("/choose", answers=TWO) for _ in range(5)]
        assert "no expert 'c'" in served.error("/feedback", 422, item="earlier", correct={"c": 1})
        served.post("/feedback", item="earlier", correct=True)
        assert served.post("/feedback", item="earlier", correct=True)["duplicate"]
        for decision in before[:4]:
            served.post("/feedback", item=decision["item"], correct=False)
    with gateway(*NEW) as served:
        assert served.status() == {"decisions": 5, "feedback": 5, "pending": 1}
        assert served.post("/choose", answers=TWO)["p_correct"] < before[0]["p_correct"] - 0.1


def test_bad_requests_are_named_and_change_nothing(served):
    served.post("/choose", answers=TWO, item="one")
    for path, status, body, cause in [
        ("/choose", 422, {}, "needs answers"),
        ("/choose", 422, {"answer": TWO}, "no field answer, only answers"),
        ("/choose", 422, {"answers": {}}, "None of the experts"),
        ("/choose", 422, {"answers": {"a": None}}, "None of the experts"),
        ("/choose", 422, {"answers": {"c": 0.5}}, "no expert 'c'"),
        ("/choose", 422, {"answers": {"a": 0.5, "b": 85}}, "b is 85, outside 0 to 1"),
        ("/choose", 422, {"answers": {"a": "high"}}, "answers.a must be a confidence"),
        ("/choose", 422, {"answers": {"a": {"conf": 1}}}, "has no field conf"),
        ("/choose", 422, {"answers": {"a": {"confidence": [1]}}}, "where a finite number"),
        ("/choose", 422, {"answers": {"a": float("inf")}}, "where a finite number"),
        ("/choose", 422, {"answers": TWO, "item": 1.5}, "item must be a whole number"),
        ("/choose", 422, {"answers": TWO, "input": {"a": 1}}, "input must be text"),
        ("/feedback", 422, {"item": "one"}, "needs correct or label"),
        ("/feedback", 422, {"item": "one", "correct": "no"}, "true or false"),
        ("/feedback", 422, {"item": "one", "correct": {"c": True}}, "no expert 'c'"),
        ("/feedback", 422, {"item": "one", "label": 3}, "another type"),
        ("/feedback", 404, {"item": "two", "correct": True}, "has not been decided"),
        ("/v1/chat/completions", 404, {}, "without --endpoint"),
        ("/chose", 404, {}, "POST /choose"),
    ]:
        assert cause in served.error(path, status, **body)
    for content in (b"{", b"\xff", b"[" * 100_000):
        assert served.request("POST", "/choose", content)[0] == 400
    assert served.status() == {"decisions": 1, "feedback": 0, "pending": 1}
    assert read_journal("state").position == 2


def test_any_text_may_name_an_item_and_stays_text_in_a_spreadsheet(served):
    names = ["'); DROP TABLE metasense_events; --", "=1+1", "a\0b", "\ud83d", "猫"]
    for name in names:
        served.post("/choose", answers=TWO, item=name)
        assert served.post("/feedback", item=name, label="x")["item"] == name
    assert main(["journal", "state", "--out", "trials.csv"]) == 0
    assert list(pd.read_csv("trials.csv")["item"].unique()) == [names[0], "'=1+1", "ab", "?", "猫"]


@pytest.mark.parametrize("flags", [(), ("--store-prompts",)])
def test_prompts_are_stored_only_on_request(flags):
    Arbiter(["a", "b"]).save("arbiter.json")
    with gateway(*NEW, *flags) as served:
        served.post("/choose", answers=TWO, input="my diagnosis")
    assert (b"my diagnosis" in stored_bytes()) == bool(flags)
    assert ("input" in read_journal("state").frame) == bool(flags)


def test_a_policy_of_the_users_own_is_served_and_its_fault_harms_no_other_request(capsys):
    Path("mine.py").write_text(
        "from metasense.selection import Policy\n"
        "class Fussy(Policy):\n"
        "    def select(self, item):\n"
        "        return 'b' if item.answers['b'].confidence else 'nobody'\n"
    )
    exec(Path("mine.py").read_text(), defined := {})
    Arbiter(["a", "b"], policy=defined["Fussy"]).save("arbiter.json")
    assert main(["gateway", "--port=0", *NEW]) == 1
    assert "--policy FILE.py:CLASS" in capsys.readouterr().err
    with gateway(*NEW, "--policy", "mine.py:Fussy") as served:
        assert "selected 'nobody'" in served.error("/choose", 500, answers={"a": 1, "b": 0})
        assert served.post("/choose", answers=TWO)["item"] == 0


def test_another_arbiter_takes_over_only_when_told_to(capsys):
    Arbiter(["a", "b"]).save("arbiter.json")
    Arbiter(["a", "b", "c"]).save("wider.json")
    with gateway(*NEW) as old:
        old.post("/choose", answers=TWO, item="before")
        wider = ["--arbiter", "wider.json", "--state", "state"]
        assert main(["gateway", "--port=0", *wider]) == 1
        assert "add --replace" in capsys.readouterr().err
        with gateway(*wider, "--replace") as new:
            new.post("/feedback", item="before", label="x")
        assert old.post("/choose", answers={"c": 0.9})["expert"] == "c"
    with gateway("--state", "state") as served:
        assert served.status() == {"decisions": 2, "feedback": 1, "pending": 1}


def test_a_start_applies_only_the_events_since_the_last_snapshot(monkeypatch):
    monkeypatch.setattr(writer, "EVENTS_BETWEEN_SNAPSHOTS", 10)
    Arbiter(["a", "b"]).save("arbiter.json")
    with gateway(*NEW) as served:
        for _ in range(45):
            served.post("/choose", answers=TWO)
    repeated = []
    monkeypatch.setattr(Replica, "repeat", lambda _, entry: repeated.append(entry["item"]))
    with gateway(*NEW) as served:
        assert served.status()["decisions"] == 45
    assert repeated == [40, 41, 42, 43, 44]


def test_a_reading_brings_an_item_again_when_its_label_comes(served):
    for item in "pq":
        served.post("/choose", answers=TWO, item=item)
    first = read_journal("state")
    served.post("/feedback", item="p", correct=False)
    later = read_journal("state", first.position).frame
    assert (len(first.frame), first.frame["correct"].count()) == (4, 0)
    assert list(later["item"]) == ["p", "p"]
    assert list(later["correct"].notna()) == list(later["selected"]) == [True, False]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("UPDATE metasense_head SET format = 2", "has journal format 2, so upgrade"),
        ("DELETE FROM metasense_events WHERE position = 2", "event 2 is missing"),
        ("UPDATE metasense_events SET body = '{' WHERE position = 3", "event 3 is not whole"),
    ],
)
def test_a_damaged_or_newer_journal_is_refused(change, cause, capsys):
    Arbiter(["a", "b"]).save("arbiter.json")
    with gateway(*NEW) as served:
        for _ in range(2):
            served.post("/choose", answers=TWO)
    with closing(sqlite3.connect("state/journal.db")) as database, database:
        database.execute(change)
    assert main(["gateway", "--port=0", *NEW]) == 1
    assert cause in capsys.readouterr().err
