"""Files in which confidences, rows or costs are missing."""

import json

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, replay_trials, sweep_trials

from streams import EXPERTS, INPUT

COSTS = {"a": 1, "b": 2, "c": 5}
PLAIN = ["item", "expert", "confidence", "correct"]


@pytest.fixture(scope="module")
def table(trials):
    return trials.loc[trials["item"] < 250, PLAIN]


def without_confidence_of_c(table):
    return table.assign(confidence=table["confidence"].mask(table["expert"] == "c"))


@pytest.mark.parametrize("policy", ["metacognitive", "cascade", "router"])
def test_an_expert_that_never_states_a_confidence_is_chosen_as_it_is_live(table, policy, tmp_path):
    mixed = without_confidence_of_c(table).assign(input=INPUT)
    options = {"policy": policy, "costs": COSTS, "budget": 5, "burn_in": 50}
    arbiter, decisions = Arbiter(EXPERTS, **options), []
    for _, rows in mixed.set_index("expert").groupby("item"):
        answers = rows["confidence"].to_dict() | {"c": Answer()}
        decisions.append(arbiter.choose(answers, input=INPUT))
        arbiter.learn(decisions[-1], correct=rows["correct"].to_dict())
    choices = replay_trials(mixed, save=tmp_path / "saved.json", **options).choices
    assert choices["p_correct"].tolist() == [decision.p_correct for decision in decisions[50:]]
    assert (choices["chosen"] == "c").mean() > 0.2

    taught = Arbiter(EXPERTS, **options)
    taught.teach(mixed)
    expected = arbiter.choose({"c": Answer()}, input=INPUT).p_correct
    for other in (taught, Arbiter.load(tmp_path / "saved.json")):
        assert other.choose({"c": Answer()}, input=INPUT).p_correct == expected


def test_a_policy_that_needs_confidences_names_the_expert_without(table):
    mixed = without_confidence_of_c(table)
    with pytest.raises(MetasenseError, match="linucb needs a confidence in every answer, and c"):
        replay_trials(mixed, policy="linucb")
    with pytest.raises(MetasenseError, match="linucb needs a confidence in every answer, and c"):
        Arbiter(EXPERTS, policy="linucb").teach(mixed)
    assert replay_trials(mixed, policy="linucb", experts=["a", "b"]).n_items == 150


def test_the_others_probabilities_are_not_used_beside_an_expert_without(trials):
    mixed = without_confidence_of_c(trials)
    assert replay_trials(mixed) == replay_trials(mixed.drop(columns="probabilities"))


def test_a_stray_gap_in_the_confidences_cannot_be_chosen(table):
    gaps = (table["expert"] == "c") & (table["item"] >= 200)
    result = replay_trials(table.assign(confidence=table["confidence"].mask(gaps)))
    assert "c" in set(result.choices["chosen"][:100])
    assert "c" not in set(result.choices["chosen"][100:])


@pytest.mark.parametrize("policy", ["cascade", "router"])
def test_a_call_without_a_row_is_neither_a_failure_nor_paid_for(table, policy):
    table = table.assign(input=INPUT)
    is_sampled = table["item"] % 3 == 0
    options = {"policy": policy, "costs": COSTS, "budget": 4, "max_error": 0.3, "labelled": 0.8}
    partial = replay_trials(table[is_sampled | (table["expert"] != "c")], burn_in=30, **options)
    sample = replay_trials(table[is_sampled], burn_in=10, **options)
    for name in ("n_items", "accuracy", "cost", "best_single_cost", "coverage", "error"):
        assert getattr(partial, name) == getattr(sample, name)
    assert "plays only the 84 of the 250 items" in partial.warnings[1]


def test_costs_are_over_the_items_that_every_expert_answered(table):
    is_sampled = table["item"] % 3 == 0
    priced = table.assign(cost=np.where(is_sampled, 1, 100))
    result = replay_trials(priced[is_sampled | (table["expert"] != "c")])
    assert (result.cost, result.best_single_cost) == (3, 1)


def test_messages_on_costs_name_the_cause_and_the_remedy(table):
    priced = table.assign(cost=table["expert"].map(COSTS).astype(float))
    with pytest.raises(MetasenseError, match="--column cost=NAME, or give --costs"):
        replay_trials(table, policy="cascade", budget=2)
    with pytest.raises(MetasenseError, match="No cost is given for b, c"):
        replay_trials(table, costs={"a": 1})
    with pytest.raises(MetasenseError, match="the cost of a is empty in every row"):
        replay_trials(priced.assign(cost=priced["cost"].where(table["expert"] != "a")))
    gaps = (table["expert"] == "c") & (table["item"] >= 200)
    result = replay_trials(priced.assign(cost=priced["cost"].mask(gaps)))
    assert "A cost is missing from 50 calls" in result.warnings[0]
    assert result.cost == 8


def test_each_budget_of_a_sweep_abstains_as_it_does_alone(table):
    options = {"costs": COSTS, "max_error": 0.2, "labelled": 0.8}
    grid = {"budget": [2, 5]}
    rows = sweep_trials(table, policies=["cascade", "oracle"], grid=grid, seeds=1, **options).table
    alone = replay_trials(table, policy="cascade", budget=5, **options)
    assert rows.loc[1, ["coverage", "error"]].tolist() == pytest.approx(
        [alone.coverage, alone.error]
    )
    assert pd.isna(rows.loc[2, "coverage"])


def test_the_command_shows_the_budget_and_says_once_that_confidences_are_missing(
    table, tmp_path, capsys
):
    table.drop(columns="confidence").assign(input=INPUT).to_csv(tmp_path / "a.csv", index=False)
    command = ["replay", str(tmp_path / "a.csv"), "--policy=router", "--costs=a=1,b=2,c=5"]
    assert main([*command, "--budget=3"]) == 0
    out, err = capsys.readouterr()
    assert "router budget=3 feedback=full" in out
    assert err.count("confidence") == 1
    assert main([*command, "--budget=2,3", "--max-error=0.4", "--json"]) == 0
    assert [0 < row["coverage"] <= 1 for row in json.loads(capsys.readouterr().out)] == [True] * 2
