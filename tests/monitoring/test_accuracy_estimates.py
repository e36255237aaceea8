import numpy as np
import pytest

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch

from monitored_streams import simulated, unlabelled

SETTINGS = AnalysisSettings(update_every=500)
HARDER = simulated(1000, np.repeat([2.0, 1.0], 500))
TRUTH = HARDER.correct[-250:, 0].mean()


def last_estimate(stream, expert="a"):
    analysis = Analysis()
    analysis.add_traffic(stream, SETTINGS.model_copy(update={"update_every": len(stream)}))
    return {estimate.expert: estimate for estimate in analysis.estimates(SETTINGS)}[expert]


def remade(stream, **changes):
    arrays = {name: getattr(stream, name) for name in ("confidence", "prediction", "correct")}
    return Batch.of(stream.experts, stream.position, **arrays | changes)


def test_a_labelled_window_is_counted():
    found = last_estimate(HARDER)
    assert (found.basis, found.answers, found.labels) == ("counted", 250, 250)
    assert found.lower == found.estimate == found.upper == pytest.approx(TRUTH)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"prediction": None},
        {"confidence": None},
        {"prediction": None, "confidence": np.ceil(HARDER.confidence * 7)},
        {"prediction": None, "confidence": HARDER.confidence * [1, np.nan, np.nan]},
    ],
    ids=["all", "confidences", "agreement", "ratings", "one expert"],
)
def test_harder_traffic_shows_without_labels(changes):
    found = last_estimate(remade(unlabelled(HARDER, first=500), **changes))
    assert HARDER.correct[:500, 0].mean() > TRUTH + 0.2
    assert found.estimate == pytest.approx(TRUTH, abs=0.1)
    assert found.lower < TRUTH < found.upper
    assert (found.basis, found.labels) == ("reference", 0)
    assert "assumes" in found.note


def test_confident_errors_are_missed_without_labels_and_found_with_a_few():
    stream = simulated(1000, 2.0)
    stream.correct[500::2] = 0
    truth = stream.correct[-250:, 0].mean()
    assert last_estimate(unlabelled(stream, first=500)).estimate > truth + 0.3
    found = last_estimate(unlabelled(stream, first=500, share=0.15))
    assert found.basis == "both"
    assert found.estimate == pytest.approx(truth, abs=0.1)


@pytest.mark.parametrize(("first", "share"), [(300, 0.05), (0, 0.1)])
def test_the_intervals_cover_when_the_truth_drifts(first, share):
    covered, widths = [], []
    for seed in range(60):
        stream = simulated(600, np.linspace(2, 1, 600), experts="a", seed=seed)
        stream.correct[300::7] = 0
        found = last_estimate(unlabelled(stream, first=first, share=share, seed=seed))
        covered.append(found.lower <= stream.correct[-250:].mean() <= found.upper)
        widths.append(found.upper - found.lower)
    assert np.mean(covered) >= 0.85
    assert np.mean(widths) < 0.4


def test_late_labels_give_what_prompt_ones_would_have():
    labelled, analysis = unlabelled(HARDER, first=300, share=0.2), Analysis()
    analysis.add_traffic(unlabelled(HARDER), SETTINGS)
    assert analysis.estimates(SETTINGS)[0].estimate is None
    for columns in ([1, np.nan, np.nan], [np.nan, 1, 1]):
        for rows in (slice(800, None), slice(800)):
            part = remade(labelled, correct=labelled.correct * columns).rows(rows)
            analysis.add_labels(part, SETTINGS)
    prompt = Analysis().add_traffic(labelled, SETTINGS).estimates[-3:]
    assert list(map(vars, analysis.estimates(SETTINGS))) == [pytest.approx(vars(e)) for e in prompt]


def test_in_a_cascade_each_expert_is_judged_on_its_own_answers():
    stream = simulated(1500, np.random.default_rng(1).choice([0.5, 3], 1500), experts="ab")
    skipped = (stream.position >= 1000) & (stream.confidence[:, 0] > 0.7)
    for array in (stream.confidence, stream.prediction, stream.correct):
        array[skipped, 1] = np.nan
    for column, name in enumerate("ab"):
        found = last_estimate(remade(unlabelled(stream, first=1000)), name)
        outcomes = stream.correct[-250:, column]
        assert found.answers == np.isfinite(outcomes).sum()
        assert found.estimate == pytest.approx(np.nanmean(outcomes), abs=0.08)


def labelled_where(kept):
    return remade(HARDER, correct=np.where(kept, HARDER.correct, np.nan))


@pytest.mark.parametrize(
    ("stream", "why"),
    [
        (unlabelled(HARDER), "It has 0 labelled answers"),
        (unlabelled(HARDER, first=15), "items (it has 15), and 5 in the window (it has 0)"),
        (labelled_where(HARDER.correct == 0), "only errors get labels"),
        (unlabelled(HARDER, first=150), "items (it has 150), and 5 in the window (it has 0)"),
        (labelled_where(HARDER.confidence < 0.42), "no random sample"),
        (
            remade(unlabelled(simulated(1500), first=300), confidence=0.5, prediction=None),
            "needs confidences or agreement that vary",
        ),
    ],
)
def test_no_number_is_given_without_grounds(stream, why):
    found = last_estimate(stream)
    assert (found.basis, found.estimate, found.lower, found.upper) == ("none", None, None, None)
    assert why in found.note


def test_feedback_on_the_chosen_answer_alone_widens_the_interval():
    stream = simulated(1500, experts="ab")
    selected = np.arange(1500) % 2
    stream.correct[selected == 1, 0] = np.nan
    plain, chosen = last_estimate(stream), last_estimate(remade(stream, selected=selected))
    assert "no random sample" in chosen.note
    assert "no random sample" not in plain.note
    assert chosen.upper - chosen.lower > 1.5 * (plain.upper - plain.lower)


def test_an_expert_that_was_never_wrong_gets_an_interval_below_one():
    found = last_estimate(unlabelled(remade(HARDER, correct=1), first=500))
    assert 0.9 < found.lower < found.estimate < found.upper == 1
