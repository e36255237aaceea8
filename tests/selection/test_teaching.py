"""From a table to an arbiter."""

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, replay_trials
from metasense.selection.policies import policy_class

from streams import CAUSAL, CLASSES, EXPERTS, INPUT, OPTIONS, CheapFirst, by_item, live


@pytest.fixture(scope="module")
def table(trials):
    return trials[trials["item"] < 160].assign(input=INPUT)


@pytest.fixture(scope="module")
def items(trials):
    return list(by_item(trials[trials["item"] < 190]))


@pytest.mark.parametrize("policy", [*CAUSAL, CheapFirst])
def test_a_taught_and_a_saved_arbiter_go_on_as_a_live_one(table, items, policy, tmp_path):
    options = {"policy": policy, "max_error": 0.2, **OPTIONS}
    expected = live(items, Arbiter(EXPERTS, **options))[160:]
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
