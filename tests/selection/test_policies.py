import numpy as np
import pytest

from metasense.selection.lints import LinTS
from metasense.selection.linucb import LinUCB
from metasense.selection.replay import play

POLICIES = {
    "linucb": lambda: LinUCB(2, 4, alpha=0.5),
    "lints": lambda: LinTS(2, 4, sigma=0.5, epsilon=1e-6, seed=0),
}
every_policy = pytest.mark.parametrize("make", POLICIES.values(), ids=POLICIES)


def task(n_trials):
    rng = np.random.default_rng(0)
    contexts = rng.random((n_trials, 4))
    return contexts, rng.random((n_trials, 2)) < contexts[:, [0, 2]]


@every_policy
@pytest.mark.parametrize("feedback", ["chosen", "full"])
def test_a_policy_learns_to_follow_the_context(make, feedback):
    contexts, correct = task(1500)
    choices = play(make(), contexts, correct, feedback)
    assert (choices == contexts[:, [0, 2]].argmax(axis=1))[500:].mean() > 0.85


@every_policy
def test_with_chosen_feedback_the_other_arms_outcome_is_never_read(make):
    contexts, correct = task(200)
    choices = play(make(), contexts, correct, "chosen")
    correct[np.arange(200), 1 - choices] ^= True
    assert (play(make(), contexts, correct, "chosen") == choices).all()
    assert (play(make(), contexts, correct, "full") != choices).any()


@every_policy
def test_a_policy_is_stable_after_100_000_nearly_equal_contexts(make):
    policy, rng = make(), np.random.default_rng(0)
    context = np.array([0.999, 3.0, 0.998, 2.9])
    for trial, noise in enumerate(rng.normal(0, 1e-9, (100_000, 4))):
        policy.update(context + noise, trial % 2, trial % 2)
    mean, width = policy.predict(context)
    assert mean == pytest.approx([0, 1], abs=1e-4)
    assert width == pytest.approx(50_000**-0.5, rel=1e-3)
    assert policy.select(context) == 1


def test_linucb_makes_the_choices_of_the_papers_formula():
    contexts, correct = task(300)
    gram, moment, expected = [np.eye(4), np.eye(4)], [np.zeros(4), np.zeros(4)], []
    for s, outcomes in zip(contexts, correct, strict=True):
        inverses = np.linalg.inv(gram)
        bounds = [inverses[k] @ moment[k] @ s + 0.5 * np.sqrt(s @ inverses[k] @ s) for k in (0, 1)]
        expected.append(arm := np.argmax(bounds))
        gram[arm] += np.outer(s, s)
        moment[arm] += outcomes[arm] * s
    assert play(POLICIES["linucb"](), contexts, correct, "chosen").tolist() == expected


def test_lints_chooses_as_often_as_sampling_whole_weight_vectors_does():
    contexts, correct = task(12)
    policy, rng = POLICIES["lints"](), np.random.default_rng(1)
    play(policy, contexts, correct, "full")
    context = np.array([0.6, 0.9, 0.4, 0.1])
    sampled = [
        rng.multivariate_normal(inverse @ moment, 0.5**2 * inverse, 20_000) @ context
        for inverse, moment in zip(np.linalg.inv(policy.gram), policy.moment, strict=True)
    ]
    expected = np.argmax(sampled, axis=0).mean()
    assert 0.05 < expected < 0.95
    share = np.mean([policy.select(context) for _ in range(10_000)])
    assert share == pytest.approx(expected, abs=0.015)
