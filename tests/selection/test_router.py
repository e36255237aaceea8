"""The router chooses from the input. tests/selection/test_contract.py holds it to the contract."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, replay_trials

EXPERTS = ["small", "large"]
COSTS = {"small": 1, "large": 10}
ANSWERS = dict.fromkeys(EXPERTS, Answer())
STORED = Path(__file__).parent / "stored/router.json"


def requests(n_items=600, words=("refund", "contract")):
    """Only the large expert copes with the 30% of items that hold the second word."""
    rng = np.random.default_rng(0)
    is_hard = rng.random(n_items) < 0.3
    filler = rng.choice(list("abcdefgh"), size=(n_items, 3))
    texts = [f"{' '.join(f)}{words[hard]}" for f, hard in zip(filler, is_hard * 1, strict=True)]
    chances = np.where(is_hard[:, None], [0.1, 0.9], [0.9, 0.9])
    columns = {
        "item": np.arange(n_items).repeat(2),
        "expert": EXPERTS * n_items,
        "correct": (rng.random((n_items, 2)) < chances).ravel(),
        "input": np.repeat(texts, 2),
    }
    return pd.DataFrame(columns), is_hard


def routed(table, **options):
    return replay_trials(table, policy="router", **({"costs": COSTS, "budget": 4.5} | options))


@pytest.mark.parametrize("words", [(" refund", " contract"), ("退款问题", "合同问题")])
def test_it_spends_its_budget_on_the_items_that_need_it(words):
    table, is_hard = requests(words=words)
    choices = routed(table).choices
    assert (choices["chosen"] == "large")[is_hard[100:]].mean() > 0.9
    assert set(choices["cost"]) == {1, 10}
    assert choices["cost"].expanding().mean().max() <= 4.5


def test_it_keeps_its_budget_when_calls_cost_more_than_usual():
    table, _ = requests()
    dearer = table["expert"].map(COSTS) * np.where(table["item"] >= 300, 2, 1)
    assert 3.5 < routed(table.assign(cost=dearer), costs=None).cost < 4.55


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_it_learns_from_embeddings_in_a_file(tmp_path, suffix):
    table, is_hard = requests()
    embeddings = 5 + np.random.default_rng(1).normal(size=(len(is_hard), 16))
    embeddings[:, :4] += 3 * is_hard[:, None]
    table = table.assign(input="the same", vector=embeddings.repeat(2, axis=0).tolist())
    path = tmp_path / f"requests.{suffix}"
    getattr(table, f"to_{suffix}")(path, index=False)
    choices = routed(path, columns={"input": "vector"}).choices
    assert (choices["chosen"] == "large")[is_hard[100:]].mean() > 0.9


def test_an_arbiter_with_embeddings_goes_on_after_loading_and_refuses_other_inputs():
    arbiter = Arbiter(EXPERTS, policy="router", burn_in=5)
    embeddings = np.random.default_rng(0).normal(size=(21, 8)).astype(np.float32)
    for item, embedding in enumerate(embeddings[:20]):
        arbiter.choose(ANSWERS, input=embedding, item=item)
        if item:
            arbiter.learn(item - 1, correct=0.3)
    twins = arbiter, Arbiter.from_json(arbiter.to_json())
    for twin in twins:
        twin.learn(19, correct=True)
    first, second = (twin.choose(ANSWERS, input=embeddings[20]) for twin in twins)
    assert first == second
    for bad, message in (
        ("text", "is text, and its first was an embedding of 8"),
        ([1.0, 2.0], "an embedding of 2 numbers"),
        ([np.nan] * 8, "missing or infinite"),
        (embeddings, "one row of numbers"),
    ):
        with pytest.raises(MetasenseError, match=message):
            twins[1].choose(ANSWERS, input=bad)


def test_it_runs_one_expert_and_another_only_if_that_gives_no_answer():
    arbiter = Arbiter(EXPERTS, policy="router")
    arbiter.teach(requests(200, (" refund", " contract"))[0])
    assert arbiter.choose(ANSWERS, input="a b contract").asked == ("large",)
    assert arbiter.choose({"small": Answer()}, input="a b contract").asked == ("large", "small")


def test_it_says_what_it_lacks(caplog):
    table, _ = requests(150)
    with pytest.raises(MetasenseError, match=r"needs each item's text.*--column input=NAME"):
        routed(table.drop(columns="input"))
    with pytest.raises(MetasenseError, match="needs each expert's cost"):
        routed(table, costs=None)
    Arbiter(EXPERTS, policy="router").choose(ANSWERS)
    assert "An item has no input" in caplog.text


def test_a_stored_router_still_reads_its_words():
    """Its weights mean nothing under other tokens or another hash."""
    arbiter = Arbiter.load(STORED)
    assert json.loads(STORED.read_text())["learned"]["policy"]["format"] == 1
    easy, hard = (arbiter.choose(ANSWERS, input=f"a b {word}") for word in ("refund", "contract"))
    assert (easy.expert, hard.expert) == ("small", "large")
