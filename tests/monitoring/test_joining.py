"""Traffic and labels as they really arrive: apart, late, repeated, and with ids of any kind."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.monitoring.ledger import HAS_FLOW, open_ledger
from metasense.monitoring.repeats import repeated_runs
from metasense.selection import Arbiter

from monitored_inbox import Monitor, grades_in
from streams import classifier_trials, falling_expert

WHOLE = classifier_trials(60).drop(columns="probabilities")
TRAFFIC = WHOLE.drop(columns=["correct", "label"])
LABELS = WHOLE[["item", "label"]].drop_duplicates()
GRADES = WHOLE[["item", "expert", "correct"]]
OTHER = classifier_trials(60, seed=1).drop(columns="probabilities")


@pytest.fixture
def monitor(tmp_path, capsys):
    return Monitor(tmp_path, capsys)


def between(rows, first, end):
    return rows[(rows["item"] >= first) & (rows["item"] < end)]


def wide(rows):
    """Without an item column."""
    table = rows.pivot(index="item", columns="expert", values=["confidence", "correct"])
    return table.set_axis([f"{expert}_{role}" for role, expert in table], axis=1)


@pytest.mark.parametrize("labels", [LABELS, GRADES], ids=["labels", "grades"])
@pytest.mark.parametrize("labels_first", [False, True])
def test_labels_apart_teach_what_labels_in_the_rows_do(tmp_path, capsys, labels, labels_first):
    together, apart = (Monitor(tmp_path / name, capsys) for name in "ab")
    expected = together({"all": WHOLE})
    parts = [{"traffic": TRAFFIC}, {"labels": labels.sort_values(labels.columns[-1])}]
    first = apart(parts[labels_first])
    assert (first["items"], first["waiting_labels"]) == ((0, 60) if labels_first else (60, 0))
    result = apart(parts[not labels_first])
    for key in ("items", "waiting_labels", "estimates", "windows", "events"):
        assert result[key] == expected[key]
    assert apart.grades() == grades_in(WHOLE)
    assert len({(m.state / "arbiter.json").read_text() for m in (together, apart)}) == 1


def test_a_grade_without_an_expert_is_of_the_selected_answer(monitor):
    selected = WHOLE["item"] % 2 == (WHOLE["expert"] == "a")
    selected &= WHOLE["expert"] != "c"
    monitor({"1": TRAFFIC.assign(selected=selected), "2": WHOLE[selected][["item", "correct"]]})
    assert monitor.grades() == grades_in(WHOLE[selected])


@pytest.mark.parametrize(
    ("traffic", "labels", "message"),
    [
        (TRAFFIC, GRADES[::3].drop(columns="expert"), "none selected"),
        (TRAFFIC.assign(selected=True), GRADES[::3].drop(columns="expert"), "none selected"),
        (TRAFFIC.drop(columns="prediction"), LABELS, "no prediction to compare"),
        (TRAFFIC, LABELS.assign(label=LABELS["item"] % 5), "same codes"),
        (TRAFFIC, LABELS.assign(label=3)[:1], "same codes"),
    ],
)
def test_labels_that_cannot_grade_are_reported_and_grade_nothing(monitor, traffic, labels, message):
    monitor({"1": traffic, "2": labels})
    assert (monitor.kinds, monitor.grades()) == (["labels.unusable"], {})
    assert message in monitor.said


def test_labels_in_other_codes_can_be_sent_again_in_any_spelling(monitor):
    monitor({"1": TRAFFIC, "2": LABELS.assign(label=LABELS["item"] % 5)})
    monitor({"2": LABELS.assign(label=LABELS["label"].str.upper(), item=LABELS["item"] * 1.0)})
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(WHOLE))


def test_a_single_label_may_make_every_answer_wrong(monitor):
    label = min(set(WHOLE["label"]) - set(WHOLE["prediction"][:3]))
    monitor({"1": TRAFFIC, "2": LABELS[:1].assign(label=label)})
    assert monitor.grades() == {"a": [False], "b": [False], "c": [False]}


def test_a_late_label_makes_an_empty_prediction_wrong(monitor):
    blank = (WHOLE["expert"] == "a") & (WHOLE["item"] < 20)
    monitor({"1": TRAFFIC.assign(prediction=TRAFFIC["prediction"].mask(blank)), "2": LABELS})
    assert monitor.grades() == grades_in(WHOLE.assign(correct=WHOLE["correct"] & ~blank))


def test_named_columns_hold_for_both_kinds_of_file_and_may_be_named_late(monitor):
    files = {"1": TRAFFIC.rename(columns={"confidence": "p"}), "2": GRADES[:90]}
    files["2"] = files["2"].rename(columns={"correct": "ok"})
    files["3"] = OTHER.assign(item=OTHER["item"] + 60).drop(columns=["label", "prediction"])
    files["3"] = files["3"].rename(columns={"confidence": "p", "correct": "ok"})
    assert monitor(files, "--column", "confidence=p")["items"] == 120
    assert monitor.grades() == {}
    assert monitor({}, "--column", "confidence=p", "--column", "correct=ok")["items"] == 120
    assert monitor.grades() == grades_in(WHOLE[:90], OTHER)


@pytest.mark.parametrize(
    "export",
    [
        lambda rows: rows,
        lambda rows: rows.round(2),
        lambda rows: pd.concat([rows, rows[:5]]),
        lambda rows: rows.assign(item=rows["item"] - rows["item"].min()),
        wide,
    ],
    ids=["ids", "rounded", "rows twice", "ids from 0", "no ids"],
)
def test_overlapping_exports_count_each_item_once(monitor, export):
    first = wide(between(WHOLE, 0, 30)) if export is wide else between(WHOLE, 0, 30)
    later = {"2": export(between(WHOLE, 15, 45)), "3": export(between(WHOLE, 5, 60))}
    assert monitor({"1": first} | later)["items"] == 60
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(WHOLE))


def test_a_file_may_grow_if_it_has_ids(monitor):
    monitor({"log": between(WHOLE, 0, 30), "plain": wide(between(OTHER, 0, 30))})
    assert monitor({"log": WHOLE, "plain": wide(OTHER)})["new_items"] == 30
    assert monitor.kinds == ["file.refused"]
    assert "plain.csv changed after it was counted" in monitor.said


@pytest.mark.parametrize(
    "export",
    [
        lambda rows: rows,
        lambda rows: rows[rows["expert"] == "a"].assign(
            confidence=lambda r: r["confidence"] // 0.3
        ),
        lambda rows: rows.assign(confidence=np.nan).drop(columns=["prediction", "label"]),
    ],
    ids=["probabilities", "ratings", "grades alone"],
)
def test_ids_that_start_again_in_each_file_are_new_items(monitor, export):
    tables = [export(between(WHOLE, 0, 20)), export(OTHER)]
    assert monitor(dict(enumerate(tables)))["items"] == 80
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(*tables))


def test_labels_are_not_joined_by_an_id_that_several_items_had(monitor):
    monitor({"1": OTHER, "2": TRAFFIC, "3": LABELS})
    assert (monitor.kinds, monitor.grades()) == (["file.refused"], grades_in(OTHER))
    monitor({}, "--item-ids", "global")
    assert monitor.grades() == grades_in(OTHER, WHOLE)


def test_ids_that_start_again_cast_doubt_on_labels_that_were_joined(monitor):
    monitor({"1": TRAFFIC, "2": LABELS, "3": OTHER})
    assert "joined to the wrong items" in monitor.said


def test_row_numbers_are_no_ids(monitor):
    assert monitor({"1": wide(OTHER), "2": GRADES})["waiting_labels"] == 60


@pytest.mark.parametrize(
    ("repeat", "n_conflicts"),
    [
        (WHOLE.assign(confidence=WHOLE["confidence"].mask(WHOLE["item"] == 7, 0.01)), 1),
        (OTHER[OTHER["item"] == 40], 1),
        (WHOLE.assign(correct=~WHOLE["correct"]).drop(columns="label"), 60),
        (GRADES.assign(correct=~GRADES["correct"]), 60),
    ],
    ids=["edited", "retried", "regraded", "other grades"],
)
def test_a_contradiction_is_reported_and_the_first_stands(monitor, repeat, n_conflicts):
    assert monitor({"1": WHOLE, "2": repeat})["items"] == 60
    assert (monitor.kinds, monitor.grades()) == (["items.conflict"], grades_in(WHOLE))
    assert f"In {monitor.inbox / '2.csv'}, {n_conflicts} of" in monitor.said


@pytest.mark.parametrize(
    ("ids", "second", "items"), [("global", OTHER, 60), ("per-file", WHOLE, 90)]
)
def test_the_user_can_say_what_ids_mean(monitor, ids, second, items):
    first = WHOLE if ids == "global" else between(WHOLE, 0, 30)
    assert monitor({"1": first, "2": second}, "--item-ids", ids)["items"] == items


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.97, 0.02, 0.01], [1.0]])
def test_chance_and_outages_make_no_repeated_run(shares):
    earlier, later = np.random.default_rng(0).choice(len(shares), (2, 1000), p=shares)
    earlier[500:530] = later[:30] = 9
    assert repeated_runs(earlier.tolist(), later.tolist()) == {}


def test_files_are_counted_in_their_natural_order_or_by_their_times(tmp_path, capsys):
    parts = [between(WHOLE, start, start + 20) for start in (0, 20, 40)]
    (by_name := Monitor(tmp_path / "a", capsys))(
        dict(zip(["batch", "batch2", "batch10"], parts, strict=True))
    )
    timed = [p.assign(at=pd.to_datetime(p["item"], unit="D"))[::-1] for p in parts]
    timed[1] = timed[1].drop(columns=["correct", "label"])
    files = dict(zip("zyx", timed, strict=True))
    by_time = Monitor(tmp_path / "b", capsys)
    by_time(files | {"labels": LABELS}, "--order-by", "at")
    assert by_name.grades() == grades_in(WHOLE)
    assert by_time.grades() == grades_in(parts[0], parts[2], parts[1])


def test_a_new_expert_is_followed_and_joins_the_arbiter(monitor):
    early = between(WHOLE, 0, 30).query("expert != 'c'")
    result = monitor({"1": early, "2": between(WHOLE, 30, 60)})
    answers = {row["expert"]: row["answers"] for row in result["estimates"]}
    assert (monitor.kinds, answers) == ([], {"a": 60, "b": 60, "c": 30})
    assert Arbiter.load(monitor.state / "arbiter.json").experts == ("a", "b", "c")


@pytest.mark.parametrize("blank_rows", [False, True])
def test_a_cascade_whose_second_expert_has_no_confidence(monitor, blank_rows):
    asked = (WHOLE["expert"] == "a") | ((WHOLE["expert"] == "b") & (WHOLE["item"] % 4 == 0))
    traffic = TRAFFIC.assign(confidence=TRAFFIC["confidence"].where(WHOLE["expert"] == "a"))
    traffic.loc[~asked, "prediction"] = None
    result = monitor({"1": traffic[WHOLE["expert"] != "c" if blank_rows else asked], "2": LABELS})
    accuracy = {row["expert"]: row["estimate"] for row in result["estimates"]}
    assert accuracy == pytest.approx(WHOLE[asked].groupby("expert")["correct"].mean().to_dict())


def test_ratings_may_follow_answers_without_a_confidence(monitor):
    rated = OTHER.assign(item=OTHER["item"] + 60, confidence=1 + OTHER["confidence"] // 0.25)
    monitor({"1": WHOLE.drop(columns="confidence"), "2": rated})
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(WHOLE, OTHER))


def test_a_shift_and_the_risks_raise_events_from_files(monitor):
    rows = falling_expert(900, at=500).query("expert == 'falling'")
    late = rows["item"] >= 500
    traffic = rows.drop(columns="correct").assign(selected="falling", cost=1 + 2 * late)
    flags = ["--max-error", "0.25", "--budget", "1.2"]
    monitor({"1": traffic.assign(confidence=rows["confidence"] / (1 + late))}, *flags)
    assert set(monitor.kinds) == {"expert.confidence-shifted", "arbiter.budget-at-risk"}
    monitor({"2": rows[["item", "correct"]]}, *flags)
    assert {"expert.accuracy-dropped", "arbiter.error-at-risk"} <= set(monitor.kinds)


@pytest.mark.parametrize("has_flow", [False, True])
def test_the_command_shows_an_event_once_and_leaves_it_for_a_flow(monitor, has_flow):
    with open_ledger(monitor.state) as ledger:
        ledger.commit(None, {HAS_FLOW: "yes"} if has_flow else {}, [])
    assert len(monitor({"1": pd.DataFrame({"a": [1]})})["events"]) == 1
    assert monitor({})["events"] == []
    with open_ledger(monitor.state) as ledger:
        assert len(ledger.waiting("events")) == has_flow


def test_a_released_ledger_keeps_its_trials_and_takes_late_labels(monitor):
    shutil.copytree(Path(__file__).parents[1] / "stored/monitor-1", monitor.state)
    rows = between(falling_expert(70, at=70), 60, 70)
    files = {"next": rows.drop(columns="correct"), "verdicts": rows.drop(columns="confidence")}
    result = monitor(files)
    assert "has no item ids" in monitor.log
    assert [(row["answers"], row["labels"]) for row in result["estimates"]] == [(70, 70)] * 2
    assert monitor.grades() == grades_in(falling_expert(60, at=60), rows)
    with open_ledger(monitor.state) as ledger:  # its flow has yet to send the first
        assert [update["items"] for update in ledger.waiting("windows").values()] == [60, 70, 70]


def test_a_format_3_ledger_joins_what_it_was_waiting_for(monitor):
    """It has had the items 0 to 59 of the same stream, and labels for 0 to 39 and 60 to 69."""
    shutil.copytree(Path(__file__).parents[1] / "stored/monitor-3", monitor.state)
    rows = falling_expert(70, at=70)
    files = {
        "traffic": rows.drop(columns="correct"),
        "verdicts": rows[80:120].drop(columns="confidence"),
    }
    assert monitor(files)["new_items"] == 10
    order = [between(rows, *span) for span in ((0, 40), (60, 70), (40, 60))]
    assert (monitor.kinds, monitor.grades()) == ([], grades_in(*order))


def test_wide_traffic_may_have_confidences_alone(monitor):
    traffic = pd.DataFrame({"item": [*"pq"], "a_confidence": [0.9, 0.6], "b_confidence": 0.7})
    grades = pd.DataFrame({"item": [*"pq"], "expert": [*"ab"], "correct": [True, False]})
    assert monitor({"1": traffic, "2": grades})["items"] == 2
    assert monitor.grades() == {"a": [True], "b": [False]}


def test_rows_that_wait_for_a_label_are_not_said_to_be_left_out(monitor):
    rows = pd.DataFrame({"item": [*"pqr"], "confidence": [0.9, 0.6, 0.7], "correct": [1, 0, None]})
    assert monitor({"1": rows})["items"] == 3
    assert "Left out" not in monitor.log


def test_an_experts_own_export_counts_with_its_unlabelled_answers(monitor):
    trials = classifier_trials(40).drop(columns="probabilities")
    traffic = trials[["item", "expert", "confidence", "prediction"]]
    files = dict(list(traffic.groupby("expert")))
    result = monitor(files | {"z": trials[trials["item"] < 10][["item", "label"]]})
    assert {(row["answers"], row["labels"]) for row in result["estimates"]} == {(40, 10)}


def test_an_export_with_fewer_decimals_is_no_shift(monitor):
    sure = 1 - 10 ** np.random.default_rng(0).uniform(-7, -1, 600)
    traffic = pd.DataFrame({"item": range(600), "confidence": sure})
    monitor({"1": traffic[:400], "2": traffic[400:].round(3)})
    assert monitor.kinds == []
