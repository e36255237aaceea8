import numpy as np
import pytest
from scipy.stats import chi2_contingency

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.detectors.scans import KEPT, changes_in_auroc, changes_in_mean
from metasense.selection.abstention import MaxError, abstentions
from metasense.stats.auroc import auroc, auroc_placements

from monitored_streams import kinds, simulated, unlabelled


def events(stream, **settings):
    return Analysis().add_traffic(stream, AnalysisSettings(**settings))


def one_expert(correct, confidence=None, **others):
    columns = {"correct": correct, "confidence": confidence}
    columns = {name: v if v is None else np.asarray(v)[:, None] for name, v in columns.items()}
    return Batch.of(["a"], np.arange(len(correct)), **columns, **others)


def test_the_scan_of_outcomes_is_the_g_test():
    values = np.repeat([1.0, 0, 1, 0], [290, 10, 42, 8])
    (change,) = changes_in_mean(values, [50, 200])
    g_test = chi2_contingency([[290, 10], [42, 8]], correction=False, lambda_="log-likelihood")
    assert change.z == pytest.approx(-np.sqrt(g_test.statistic))
    assert (change.before, change.after, change.trials) == (290 / 300, 42 / 50, 50)


def placement_spreads(score, correct):
    placements = auroc_placements(score, correct)
    return np.array([placements[~correct].var(ddof=1), placements[correct].var(ddof=1)])


def test_the_scan_of_sensitivity_is_delongs_test_with_ties():
    rng = np.random.default_rng(0)
    correct = rng.random(400) < 0.7
    score = rng.normal(correct * (np.arange(400) < 300)).round()
    (change,) = changes_in_auroc(score, correct, [100])
    parts, pooled = (slice(300), slice(300, None)), placement_spreads(score, correct)
    before, after = (auroc(score[part], correct[part]) for part in parts)
    variance = sum(
        np.maximum(placement_spreads(score[part], correct[part]), pooled)
        / np.bincount(correct[part])
        for part in parts
    ).sum()
    assert change.z == pytest.approx((after - before) / np.sqrt(variance))


@pytest.mark.parametrize("accuracy", [0.6, 0.95])
def test_steady_trials_are_significant_no_more_often_than_they_should_be(accuracy):
    rng, ps = np.random.default_rng(0), []
    for _ in range(600):
        correct = rng.random(800) < accuracy
        (mean,) = changes_in_mean(correct * 1.0, [300])
        area = changes_in_auroc(rng.normal(2 * correct), correct, [300])
        ps.append([mean.p_of_fall, area[0].p_of_fall if area else 1])
    rates = np.mean(np.array(ps) < 0.05, axis=0)
    assert ((rates > 0.005) & (rates < 0.075)).all()


def test_a_steady_stream_raises_nothing_unless_significance_is_lax_and_its_state_is_bounded():
    stream, analysis = simulated(KEPT + 1000, experts="ab"), Analysis()
    settings, sizes = AnalysisSettings(update_every=200), []
    for rows in (slice(KEPT), slice(KEPT, None)):
        assert analysis.add_traffic(stream.rows(rows), settings).events == []
        sizes.append(len(analysis.model_dump_json()))
    assert sizes[1] < 1.05 * sizes[0]
    lax = events(stream, update_every=200, significance=0.9).events
    assert {event["after_items"] % 200 for event in lax} == {0}


def test_constant_trials_raise_nothing():
    assert events(one_expert(np.ones(400), np.ones(400))).events == []


def test_a_shift_is_found_without_labels_placed_and_reported_once():
    found = events(unlabelled(simulated(1200, np.where(np.arange(1200) < 600, 2, 1)))).events
    assert sorted((e["kind"], e.get("expert")) for e in found) == [
        *[("expert.confidence-shifted", name) for name in "abc"],
        ("traffic.agreement-shifted", None),
    ]
    assert all(600 < e["after_items"] <= 700 and abs(e["since_item"] - 600) < 30 for e in found)
    assert all(event["after"] < event["before"] for event in found)


def test_a_rise_in_ratings_is_a_shift_too():
    ratings = np.random.default_rng(0).binomial(4, np.repeat([0.5, 0.7], 300)) + 1
    (event,) = events(one_expert(np.full(600, np.nan), ratings)).events
    assert "rose" in event["message"]


def test_an_expert_that_joins_or_leaves_is_no_shift_of_agreement():
    stream = unlabelled(simulated(1200, 2.5))
    stream.prediction[:, 2] = np.random.default_rng(0).integers(4, size=1200)
    stream.prediction[:400, 2] = stream.prediction[800:, 0] = np.nan
    assert events(stream).events == []


@pytest.mark.parametrize("kind", ["accuracy", "sensitivity"])
def test_a_small_drop_is_reported_only_where_the_traffic_shifted(kind):
    # Each run of ten answers has the same outcomes, so the drop is as large as it looks.
    late, place = np.arange(1000) >= 600, np.arange(1000) % 10
    correct = place < (np.where(late, 7, 8) if kind == "accuracy" else 5)
    flipped = np.arange(1000) // 10 % 10 < np.where(late, 4, 3)
    confidence = (correct ^ flipped) * 1.0 if kind == "sensitivity" else np.zeros(1000)
    assert kinds(events(one_expert(correct, confidence))) == []
    found = events(one_expert(correct, confidence + 2 * late))
    assert kinds(found) == ["expert.confidence-shifted", f"expert.{kind}-dropped"]
    assert found.events[1]["since_item"] == 600


def test_a_drop_that_the_confidences_hide_is_found_once():
    correct = np.random.default_rng(0).random(1500) < np.where(np.arange(1500) < 700, 0.85, 0.5)
    (event,) = events(one_expert(correct)).events
    assert (event["kind"], event["after_items"]) == ("expert.accuracy-dropped", 750)


def error_events(correct, abstained, **settings):
    found = events(one_expert(correct, selected=0, abstained=abstained), **settings).events
    return [event for event in found if event["kind"] == "arbiter.error-at-risk"]


def test_the_promise_is_at_risk_only_once_the_rule_no_longer_holds_it():
    rng = np.random.default_rng(0)
    # An easy stretch earns credit, which the rule spends when the items turn hard.
    p_correct = np.append(np.full(1000, 0.98), rng.uniform(0.5, 1, 2000))
    correct = (rng.random(3000) < p_correct) * 1.0
    abstained = abstentions(MaxError(0.1), p_correct, correct, np.ones(3000, bool), delay=0)
    assert 1 - correct[1000:1150][~abstained[1000:1150]].mean() > 0.15
    assert error_events(correct, abstained, max_error=0.1) == []
    first, second = error_events(correct, False, max_error=0.1)
    assert 1000 < first["after_items"] == second["after_items"] - 1000 <= 1700
    assert first["error"] == pytest.approx(0.25, abs=0.06)
    assert error_events(correct, False) == []


def test_an_error_at_the_promise_is_no_risk_and_a_few_labels_show_one_above_it():
    rng = np.random.default_rng(1)
    at_promise = (rng.random(8000) < 0.7) * 1.0
    assert np.cumsum(0.7 - at_promise).max() > MaxError.MOST_EXCESS
    assert error_events(at_promise, False, max_error=0.3, update_every=200) == []
    few = np.where(rng.random(2000) < 0.1, at_promise[:2000], np.nan)
    assert error_events(few, False, max_error=0.1, update_every=200)


def budget_events(*stretches, **settings):
    cost = np.concatenate([np.resize(costs, n) for n, costs in stretches])
    return events(
        Batch.of([], np.arange(len(cost)), cost=cost), **{"budget": 2.0} | settings
    ).events


def test_the_burn_in_savings_and_one_dear_item_put_no_budget_at_risk():
    assert budget_events((100, 11), (500, [1, 1, 4])) == []
    assert budget_events((100, 11), (500, [1, 1, 4]), burn_in=0)
    assert budget_events((600, 1), (200, 4)) == []
    assert budget_events((200, 2), (1, 5000), (200, 2)) == []
    assert budget_events((600, np.nan)) == budget_events((600, 11), budget=None) == []


def test_overspending_is_reported_once_in_a_thousand_items_however_much_was_saved():
    first, second = budget_events((5000, 0), (2000, [1, 7]))
    assert (first["kind"], first["budget"]) == ("arbiter.budget-at-risk", 2)
    assert first["cost"] == pytest.approx(4, abs=0.1)
    assert first["after_items"] + 1000 == second["after_items"] <= 7000
