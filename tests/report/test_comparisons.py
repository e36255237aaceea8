"""Repeated items, items that not all experts answered, and rows that are not in time."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from metasense.report import write_report
from metasense.report.analysis import analyse
from metasense.selection import replay_trials
from metasense.stats.change_points import accuracy_change
from metasense.trials.reading import read_trials

from streams import classifier_trials, falling_expert


def findings_of(trials, **options):
    return analyse(read_trials(trials, **options)).as_dict()["findings"]


def test_repeating_each_item_narrows_no_interval():
    once = falling_expert(300, at=300)
    repeated = pd.concat(once.assign(sample=n) for n in range(10)).sort_index(kind="stable")
    first, again = (analyse(read_trials(trials)).experts[0] for trials in (once, repeated))
    assert len(again.group.correct) == 3000
    for name in ("accuracy", "auroc", "confidence_gap", "brier"):
        assert getattr(again, name).se == pytest.approx(getattr(first, name).se, rel=0.05)
    assert again.fit.meta_d.se == pytest.approx(first.fit.meta_d.se, rel=0.1)


def test_a_change_between_passes_over_the_same_items_is_found():
    rng, items = np.random.default_rng(0), np.tile(np.arange(100), 6)
    skill = np.where(np.arange(600) < 300, 1.5, 0)
    change = accuracy_change(rng.random(600) < expit(rng.normal(size=100)[items] + skill), items)
    assert change.p < 0.001
    assert change.after_trials == pytest.approx(300, abs=30)


def cascade_log(dear_accuracy=0.57):
    """A calibrated cheap expert, and a dear one that is asked where that is under 50% sure."""
    rng = np.random.default_rng(0)
    sure = rng.uniform(0.3, 1, 2000)
    cheap = pd.DataFrame({"item": range(2000), "expert": "cheap", "confidence": sure})
    cheap["correct"] = rng.random(2000) < sure
    dear = cheap[sure < 0.5].assign(expert="dear", confidence=lambda t: rng.uniform(size=len(t)))
    dear["correct"] = rng.random(len(dear)) < dear_accuracy
    return cheap, dear


def test_the_dear_expert_of_a_cascade_is_compared_on_the_items_that_it_got():
    cheap, dear = cascade_log()
    assert dear["correct"].mean() < cheap["correct"].mean()
    accurate, *_, decision = findings_of(pd.concat([cheap, dear]))
    assert accurate["answer"] == "dear."
    assert f"On the {len(dear)} items that it shares with cheap" in accurate["detail"]
    assert f"against {cheap.loc[dear.index, 'correct'].mean():.1%}" in accurate["detail"]
    assert decision["answer"] == "Use dear on items like those that it answered."
    assert "On other kinds of item, that is untested." in decision["detail"]


def test_knowing_is_not_compared_on_items_that_a_confidence_picked():
    knowing = findings_of(pd.concat(cascade_log()))[1]
    assert knowing["answer"] == "It cannot be told."
    assert "untypical part of the confidences of cheap" in knowing["detail"]
    assert "over dear" not in knowing["detail"]


def test_the_log_of_a_cascade_gives_the_cascades_own_accuracy_and_cost():
    cheap, dear = cascade_log()
    *_, gain, decision = findings_of(pd.concat([cheap.assign(cost=1), dear.assign(cost=10)]))
    taken = pd.concat([cheap.drop(dear.index), dear])["correct"]
    assert f"elsewhere, is right on {taken.mean():.1%} [" in decision["detail"]
    assert f"2,000 items, and costs {1 + 10 * len(dear) / 2000:.3g} an item" in decision["detail"]
    assert "cheap is less sure than usual" in gain["detail"]


def test_a_random_part_of_the_items_is_no_cascade():
    cheap, dear = cascade_log()
    dear["item"] = np.random.default_rng(1).choice(2000, len(dear), replace=False)
    _, knowing, *_, gain, decision = findings_of(pd.concat([cheap, dear]))
    assert knowing["answer"] == "cheap."
    assert f"over dear on the {len(dear)} items that they share" in knowing["detail"]
    assert "than usual" not in gain["detail"]
    assert "cascade" not in decision["detail"]


def test_an_expert_without_confidences_is_not_taken_for_the_first_of_a_cascade():
    cheap, dear = cascade_log()
    decision = findings_of(pd.concat([cheap.drop(columns="confidence"), dear]))[5]
    assert decision["answer"].startswith("Use dear")
    assert "cascade" not in decision["detail"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"correct": True}, "falling makes no error"),
        ({"confidence": 0.8}, "falling always gives the same confidence"),
        ({"confidence": np.nan}, "falling gives no confidences"),
    ],
)
def test_no_lead_is_claimed_over_a_rival_that_has_no_meta_d(change, cause):
    trials = falling_expert(400, at=400)
    steady, rival = (trials[trials["expert"] == name] for name in ("steady", "falling"))
    third = steady.assign(expert="blind", confidence=rival["confidence"].to_numpy())
    of_two = findings_of(pd.concat([steady, rival.assign(**change)]))[1]
    of_three = findings_of(pd.concat([steady, third, rival.assign(**change)]))[1]
    assert of_two["answer"] == "It cannot be told."
    assert of_three["answer"] == "steady, but not compared with falling."
    assert cause in of_two["detail"]
    assert cause in of_three["detail"]


def test_experts_that_share_no_items_give_no_choice():
    trials = falling_expert(400, at=0)
    trials["item"] += 1000 * (trials["expert"] == "falling")
    found = findings_of(trials)
    assert found[0]["answer"] == "steady, but on other items than falling."
    assert found[4]["answer"] == "It cannot be told."
    assert found[5]["answer"] == "The data support no choice."


def test_sorted_rows_get_no_drift_verdict_until_a_column_gives_the_time(tmp_path):
    trials = falling_expert(800, at=400).assign(day=lambda t: t["item"]).sort_values("correct")
    drift = write_report(trials, tmp_path / "r.html")[3]
    assert drift["answer"] == "It cannot be told."
    assert "--order-by" in drift["detail"]
    assert "--shuffle" in drift["detail"]
    page = (tmp_path / "r.html").read_text()
    assert 'alt="meta-d′ over time"' not in page
    assert "Who was chosen when" not in page
    assert findings_of(trials, order_by="day")[3]["answer"] == "Yes: falling."


def test_drift_names_the_column_that_the_rows_are_grouped_by():
    trials = falling_expert(800, at=400)
    trials["side"] = np.random.default_rng(0).choice(["left", "right"], len(trials))
    assert "blocks" not in findings_of(trials)[3]["detail"]
    trials["source"] = np.where(trials["item"] < 400, "news", "chat")
    assert "--by source" in findings_of(trials)[3]["detail"]


def test_ties_are_named_where_meta_d_and_auroc_have_other_leaders():
    rng, frames = np.random.default_rng(0), []
    for name, meta_d, ceiling in (("sure", 2.6, 0.6), ("graded", 1.5, 1)):
        evidence = rng.normal(meta_d / 2, size=6000)
        confidence = expit(meta_d * abs(evidence))
        answers = {"confidence": np.where(confidence > ceiling, 1, confidence.round(1))}
        frames.append(pd.DataFrame(answers).assign(expert=name, correct=evidence > 0))
    knowing = findings_of(pd.concat(frames))[1]
    assert knowing["answer"] == "sure."
    assert "By type-2 AUROC, graded leads instead" in knowing["detail"]
    assert (
        f"{(frames[0]['confidence'] == 1).mean():.0%} of its answers the same" in knowing["detail"]
    )


def test_selection_is_replayed_without_confidences(tmp_path):
    votes = classifier_trials(600, (1.5, 1.5, 1.5))[["item", "expert", "prediction", "label"]]
    *_, gain, decision = write_report(votes, tmp_path / "report.html")
    assert gain["answer"] == f"{100 * replay_trials(votes).gain:.1f} points of accuracy."
    assert decision["answer"].startswith("Select among a, b and c")
