"""Experts that are added to a live arbiter, and retired from it."""

import numpy as np
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Arbiter, Policy
from metasense.selection.policies import policy_class

from streams import CAUSAL, EXPERTS, OPTIONS, CheapFirst, by_item, classifier_trials, live

every_policy = pytest.mark.parametrize("policy", [*CAUSAL, CheapFirst])
# What these have learned of two experts does not depend on whether a silent third exists.
INDEPENDENT = ["linucb", "linucb_no_metad", "ridge", "recent_accuracy", "adapted_single"]


@pytest.fixture(scope="module")
def items():
    return list(by_item(classifier_trials(400, signals=(0.3, 1.2, 3))))


def without(name, items):
    return [
        (item, {expert: a for expert, a in answers.items() if expert != name}, label)
        for item, answers, label in items
    ]


def pair_taught_on(items, policy, **options):
    arbiter = Arbiter(["a", "b"], policy=policy, **(OPTIONS | options))
    live(without("c", items), arbiter, delay=5)
    return arbiter


def accuracy(decisions, items):
    return np.mean([d.prediction == label for d, (*_, label) in zip(decisions, items, strict=True)])


@every_policy
def test_adding_an_expert_keeps_what_was_learned_and_the_pending_items(items, policy):
    kept, widened = (pair_taught_on(items[:200], policy) for _ in range(2))
    widened.add_expert("c", cost=5)
    widened = Arbiter.from_json(widened.to_json(), policy=policy_class(policy))
    widened.retire_expert("c")
    for arbiter in (kept, widened):
        for item in arbiter.pending:
            arbiter.learn(item, label=items[item][2])
    before, after = (live(without("c", items[200:230]), arbiter) for arbiter in (kept, widened))
    gaps = [abs(old.p_correct - new.p_correct) for old, new in zip(before, after, strict=True)]
    assert np.median(gaps) <= (1e-12 if policy in INDEPENDENT else 0.04)


@pytest.mark.parametrize("policy", ["metacognitive", "fusion", "cascade", "ridge"])
def test_a_better_expert_is_soon_used(items, policy):
    arbiter = pair_taught_on(items[:150], policy, budget=7)
    arbiter.add_expert("c", cost=5)
    decisions = live(items[150:], arbiter)
    assert accuracy(decisions[-100:], items[-100:]) > 0.8  # a and b stay below 0.6


@every_policy
def test_a_retired_expert_is_never_run_and_comes_back(items, policy):
    arbiter = Arbiter(EXPERTS, policy=policy, **OPTIONS)
    live(items[:150], arbiter, delay=2)
    arbiter.retire_expert("c")
    arbiter = Arbiter.from_json(arbiter.to_json(), policy=policy_class(policy))
    arbiter.learn(149, correct={"c": True})
    assert arbiter.experts == ("a", "b")
    decisions = live(items[150:180], arbiter)
    assert not any("c" in d.asked or d.expert == "c" or d.cost > 3 for d in decisions)
    arbiter.add_expert("c")
    assert any("c" in d.asked for d in live(items[180:280], arbiter))


def test_an_expert_can_be_added_while_another_runs():
    arbiter = Arbiter(["a"])
    decision = arbiter.choose({"a": lambda: arbiter.add_expert("b") or 0.5})
    arbiter.learn(decision, correct=True)
    assert (decision.expert, arbiter.experts) == ("a", ("a", "b"))


class Counting(Policy):
    def select(self, item):
        return "a"

    def state(self):
        return {"count": 1}


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({}, lambda a: a.add_expert("a"), "has a twice"),
        ({}, lambda a: a.add_expert("c", cost=1), "have no costs"),
        (OPTIONS, lambda a: a.add_expert("c"), "No cost is given for c"),
        ({"policy": Counting}, lambda a: a.add_expert("c"), "needs inherit"),
        ({}, lambda a: a.retire_expert("z"), "no expert 'z'"),
        ({}, lambda a: [a.retire_expert(name) for name in "ba"], "the last expert"),
        (
            {**OPTIONS, "policy": "cascade", "budget": 1},
            lambda a: a.retire_expert("a"),
            "pays for none",
        ),
    ],
)
def test_a_bad_change_is_named(options, change, message):
    arbiter = Arbiter(["a", "b"], **options)
    with pytest.raises(MetasenseError, match=message):
        change(arbiter)
    assert "a" in arbiter.experts
    assert "c" not in arbiter.experts
