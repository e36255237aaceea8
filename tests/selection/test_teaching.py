"""From a table to an arbiter."""

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, Policy, replay_trials
from metasense.selection.policies import policy_class

from streams import (
    CAUSAL,
    CLASSES,
    EXPERTS,
    INPUT,
    OPTIONS,
    CheapFirst,
    by_item,
    live,
    logistic_trials,
)


@pytest.fixture(scope="module")
def table(trials):
    return trials[trials["item"] < 160].assign(input=INPUT)


@pytest.fixture(scope="module")
def items(trials):
    return list(by_item(trials[trials["item"] < 190]))


@pytest.mark.parametrize("policy", [*CAUSAL, CheapFirst])
def test_a_taught_and_a_saved_arbiter_go_on_as_a_live_one(table, items, policy, tmp_path):
    options = {"policy": policy, "max_error": 0.2, **OPTIONS}
    arbiter = Arbiter(EXPERTS, **options)
    live(items[:160], arbiter)
    if "budget" in policy_class(policy).uses_settings:
        arbiter.set_budget(OPTIONS["budget"])  # gives up its savings, as teaching does
    expected = live(items[160:], arbiter)
    taught = Arbiter(EXPERTS, **options)
    taught.teach(table)
    replay_trials(table, save=tmp_path / "arbiter.json", **options)
    saved = Arbiter.load(tmp_path / "arbiter.json", policy=policy_class(policy))
    assert live(items[160:], taught) == live(items[160:], saved) == expected


def test_a_saved_replay_learns_its_late_labels_and_not_its_hidden_ones(table, items, tmp_path):
    def saved(**settings):
        replay_trials(table, save=tmp_path / "arbiter.json", **OPTIONS, **settings)
        return Arbiter.load(tmp_path / "arbiter.json")

    late = Arbiter(EXPERTS, **OPTIONS)
    live(items[:160], late, delay=30)
    for item in late.pending:
        late.learn(item, label=items[item][2])
    assert live(items[160:], saved(delay=30)) == live(items[160:], late)
    unlabelled = Arbiter(EXPERTS, **OPTIONS)
    live(items[:160], unlabelled, delay=1000)
    assert live(items[160:], saved(labelled=0)) == live(items[160:], unlabelled)


def test_a_table_may_have_other_experts_and_the_arbiter_numbers_as_classes(table):
    numbers = {name: number for number, name in enumerate(CLASSES)}
    numbered = table.assign(**{c: table[c].map(numbers) for c in ("prediction", "label")})
    by_number = Arbiter(["c", "new"], policy="fusion", classes=range(5))
    by_number.teach(numbered)
    by_name = Arbiter(["c", "new"], policy="fusion", classes=CLASSES)
    by_name.teach(table)
    answers = {"c": Answer(probabilities=[0.1, 0.6, 0.1, 0.1, 0.1])}
    untaught = Arbiter(["c", "new"], policy="fusion", classes=CLASSES).choose(answers)
    assert by_number.choose(answers).p_correct == by_name.choose(answers).p_correct
    assert by_name.choose(answers).p_correct != untaught.p_correct


@pytest.mark.parametrize(
    ("options", "dropped", "message"),
    [
        ({"experts": ["z"]}, [], "none of the experts z"),
        ({"confidence_kind": "rating"}, [], "confidence_kind='probability'"),
        ({"classes": CLASSES}, ["probabilities"], "no probabilities"),
    ],
)
def test_a_table_that_does_not_fit_is_named(table, options, dropped, message):
    arbiter = Arbiter(**{"experts": EXPERTS} | options)
    with pytest.raises(MetasenseError, match=message):
        arbiter.teach(table.drop(columns=dropped), classes=CLASSES)


def test_qualities_without_confidence_teach_alike_live_and_from_a_table(tmp_path):
    quality = np.random.default_rng(0).beta([2, 6], 3, size=(200, 2))
    table = pd.DataFrame(
        {"item": np.arange(400) // 2, "expert": ["a", "b"] * 200, "quality": quality.ravel()}
    )
    arbiter, answers = Arbiter(["a", "b"], max_error=0.4), {"a": Answer(), "b": Answer()}
    for of_a, of_b in quality:
        arbiter.learn(arbiter.choose(answers), correct={"a": of_a, "b": of_b})
    replay_trials(table, max_error=0.4, save=tmp_path / "arbiter.json")
    assert (tmp_path / "arbiter.json").read_text() == arbiter.to_json()
    decision = arbiter.choose(answers)
    assert (decision.expert, decision.p_correct) == ("b", pytest.approx(2 / 3, abs=0.06))
    assert Arbiter.from_json(arbiter.to_json()).pending == (200,)


@pytest.mark.parametrize("policy", ["cascade", "router"])
def test_what_was_saved_in_teaching_is_not_spent(policy):
    trials = logistic_trials(500, [-1, 3], 0.1).assign(input=INPUT)
    arbiter = Arbiter(["a", "b"], policy=policy, costs={"a": 1, "b": 10}, budget=4, burn_in=0)
    arbiter.teach(trials[trials["expert"] == "a"])
    assert 1 < mean_cost(arbiter, trials[:400]) <= 4.5  # with the reserve


def mean_cost(arbiter, trials):
    costs = []
    for _, rows in trials.groupby("item"):
        rows = rows.set_index("expert")
        decision = arbiter.choose(rows["confidence"].to_dict(), input=INPUT)
        arbiter.learn(decision, correct=rows["correct"].to_dict())
        costs.append(decision.cost)
    return np.mean(costs)


@pytest.mark.parametrize("policy", ["cascade", "router"])
def test_a_new_budget_is_spent_and_saved(policy):
    trials = logistic_trials(300, [-1, 3], 0.1).assign(input=INPUT)
    arbiter = Arbiter(["a", "b"], policy=policy, costs={"a": 1, "b": 10}, budget=30)
    arbiter.teach(trials)
    waiting = arbiter.choose({"a": 0.5, "b": 0.5}, input=INPUT)
    with pytest.raises(MetasenseError, match="cannot pay for even a"):
        arbiter.set_budget(0.5)
    arbiter.set_budget(3)
    arbiter.learn(waiting, correct=True)
    loaded = Arbiter.from_json(arbiter.to_json())
    assert 2.5 < mean_cost(arbiter, trials) == mean_cost(loaded, trials) <= 3.3
    arbiter.retire_expert("b")
    arbiter.set_budget(12)
    arbiter.add_expert("b")
    arbiter.retire_expert("a")
    with pytest.raises(MetasenseError, match="pays only for retired experts"):
        arbiter.set_budget(3)
    with pytest.raises(MetasenseError, match="metacognitive takes no budget"):
        Arbiter(["a"]).set_budget(3)


def test_an_expert_that_the_table_lacks_is_named_and_not_taken_to_fail(table, caplog):
    asked = set()

    class Watchful(Policy):
        def select(self, item):
            return "a"

        def pay(self, item):
            asked.update(item.asked)
            assert list(item.record.asked) == [1, 0]  # what a compiled policy sees

    Arbiter(["a", "typo"], policy=Watchful).teach(table)
    assert "has no answers of typo" in caplog.text
    assert "Its experts are a, b, c" in caplog.text
    assert asked == {"a"}


def test_a_burn_in_that_outlasts_the_table_is_named(table, caplog, tmp_path):
    options = {"policy": "cascade", "costs": OPTIONS["costs"], "budget": 4}
    Arbiter(EXPERTS, burn_in=160, **options).teach(table)
    assert "burn-in" not in caplog.text
    Arbiter(EXPERTS, burn_in=480, **options).teach(table)
    assert "on the next 320 it may run every expert" in caplog.text
    with pytest.raises(MetasenseError, match=r"none to score.*Arbiter\.teach"):
        replay_trials(table, burn_in=160, save=tmp_path / "arbiter.json", **options)
