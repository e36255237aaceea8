"""What the replay and the arbiter guarantee under every policy, built in or not."""

import numpy as np
import pandas as pd
import pytest

from metasense.selection import Arbiter, replay_trials
from metasense.selection.policies import POLICIES, policy_class

from streams import CAUSAL, EXPERTS, INPUT, OPTIONS, CheapFirst, by_item, classifier_trials, live

# The router replays in Python. tests/selection/test_checks.py has its quick checks.
_POLICIES = [pytest.param(p, marks=[pytest.mark.slow] if p == "router" else []) for p in CAUSAL]
every_policy = pytest.mark.parametrize("policy", [*_POLICIES, CheapFirst])
LEARNERS = [name for name in CAUSAL if "feedback" in POLICIES[name].uses_settings]
DECIDED = ["chosen", "prediction", "p_correct", "cost"]


def decided(trials, policy, **settings):
    trials = trials.assign(input=INPUT)
    return replay_trials(trials, policy=policy, **OPTIONS, **settings).choices[DECIDED]


def relabelled(trials, where):
    """Another label, and so other outcomes, for the same answers."""
    other = trials["label"].map(
        dict(zip(OPTIONS["classes"], np.roll(OPTIONS["classes"], 1), strict=True))
    )
    label = trials["label"].mask(where, other)
    return trials.assign(label=label, correct=label == trials["prediction"])


@pytest.fixture(scope="module")
def items(trials):
    return list(by_item(trials))


def test_only_two_policies_use_hindsight():
    assert POLICIES.keys() - CAUSAL == {"best_single", "oracle"}


@every_policy
@pytest.mark.parametrize("feedback", ["full", "chosen", "paper"])
def test_no_outcome_from_an_item_on_changes_a_choice_up_to_it(trials, policy, feedback):
    before = decided(trials, policy, feedback=feedback)
    # Around an update of meta-d′, where an error of one item would show.
    for t in (100, 149, 150, 151, 433):
        after = decided(relabelled(trials, trials["item"] >= t), policy, feedback=feedback)
        assert after[: t - 99].equals(before[: t - 99])
        assert not after.equals(before)


@every_policy
def test_no_later_answer_changes_a_choice(trials, policy):
    assert decided(trials[trials["item"] < 300], policy).equals(decided(trials, policy)[:200])


@every_policy
def test_a_late_label_changes_nothing_before_it_comes(trials, policy):
    before = decided(trials, policy, delay=30)
    after = decided(relabelled(trials, trials["item"] >= 200), policy, delay=30)
    assert after[:131].equals(before[:131])
    assert not after[:160].equals(before[:160])


@pytest.mark.parametrize(
    "policy", [*(p for p in LEARNERS if not POLICIES[p].needs_probabilities), CheapFirst]
)
def test_with_chosen_feedback_no_other_experts_outcome_is_read(trials, policy):
    before = decided(trials, policy, feedback="chosen")
    chosen = trials["item"].map(before["chosen"].set_axis(range(100, 600)))
    unseen = chosen.notna() & (chosen != trials["expert"])
    changed = relabelled(trials, trials["item"] >= 100).assign(correct=trials["correct"] ^ unseen)
    assert decided(changed, policy, feedback="chosen").equals(before)
    with_full = [decided(table, policy, feedback="full") for table in (changed, trials)]
    assert with_full[0].equals(with_full[1]) == (policy == "router")  # which runs no other


@pytest.mark.parametrize("policy", ["fusion", "adapted_single"])
def test_with_chosen_feedback_a_wrong_answer_does_not_tell_the_label(trials, policy):
    before = decided(trials, policy, feedback="chosen")
    given = trials["item"].map(before["prediction"].set_axis(range(100, 600)))
    other = relabelled(trials, trials["item"] >= 0)["label"]
    changed = relabelled(trials, given.notna() & (given != trials["label"]) & (given != other))
    assert decided(changed, policy, feedback="chosen").equals(before)
    assert not decided(changed, policy).equals(decided(trials, policy))


@every_policy
@pytest.mark.parametrize(("feedback", "delay"), [(None, 0), ("chosen", 7)])
def test_live_and_replay_make_the_same_choices(trials, items, policy, feedback, delay):
    decisions = live(items, policy=policy, feedback=feedback, delay=delay)[100:]
    rows = [(d.expert, d.prediction, d.p_correct, d.cost) for d in decisions]
    replayed = decided(trials, policy, feedback=feedback, delay=delay)
    assert pd.DataFrame(rows, columns=DECIDED).astype(replayed.dtypes).equals(replayed)


@every_policy
def test_a_loaded_arbiter_goes_on_as_the_saved_one_does(items, policy, tmp_path):
    arbiter = Arbiter(EXPERTS, policy=policy, feedback="chosen", **OPTIONS)
    live(items[:327], arbiter, delay=5)
    arbiter.save(tmp_path / "arbiter.json")
    twins = arbiter, Arbiter.load(tmp_path / "arbiter.json", policy=policy_class(policy))
    for twin in twins:
        assert twin.pending == (322, 323, 324, 325, 326)
        for item in twin.pending:
            twin.learn(item, label=items[item][2])
    assert live(items[327:], twins[0]) == live(items[327:], twins[1])


@every_policy
def test_an_expert_without_an_answer_is_never_chosen(trials, policy):
    rng = np.random.default_rng(0)
    gappy = trials.assign(confidence=trials["confidence"].mask(rng.random(len(trials)) < 0.2))
    gappy = gappy[(rng.random(len(trials)) > 0.2) | (trials["expert"] == "a")]
    choices = replay_trials(gappy.assign(input=INPUT), policy=policy, **OPTIONS).choices
    answered = {(str(row.item), row.expert) for row in gappy.dropna().itertuples()}
    chosen = choices.dropna(subset="chosen")
    assert set(zip(chosen["item"], chosen["chosen"], strict=True)) <= answered
    has_every_row = choices["item"].astype(int).map(gappy["item"].value_counts()) == len(EXPERTS)
    assert choices["p_correct"][has_every_row].notna().mean() > 0.9


@every_policy
def test_the_chance_of_being_right_is_calibrated(policy):
    trials = classifier_trials(3000, seed=1).assign(input=INPUT)
    trials["confidence"] **= 0.3  # overconfident
    choices = replay_trials(trials, policy=policy, **OPTIONS).choices
    thirds = choices.groupby(pd.qcut(choices["p_correct"], 3))[["p_correct", "correct"]].mean()
    assert thirds["p_correct"].to_numpy() == pytest.approx(
        thirds["correct"].to_numpy(float), abs=0.05
    )
    assert thirds["correct"].is_monotonic_increasing
