"""The router chooses from the input. tests/selection/test_contract.py holds it to the contract."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, replay_trials
from metasense.selection.quality_model import QualityModel

EXPERTS = ["small", "large"]
COSTS = {"small": 1, "large": 10}
ANSWERS = dict.fromkeys(EXPERTS, Answer())
STORED = Path(__file__).parent / "stored"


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


@pytest.mark.parametrize(("file", "version"), [("router.json", 1), ("router2.json", 2)])
def test_a_stored_router_still_reads_its_words(file, version):
    """Its weights mean nothing under other tokens or another hash."""
    arbiter = Arbiter.load(STORED / file)
    assert json.loads((STORED / file).read_text())["learned"]["policy"]["format"] == version
    easy, hard = (arbiter.choose(ANSWERS, input=f"a b {word}") for word in ("refund", "contract"))
    assert (easy.expert, hard.expert) == ("small", "large")


def test_what_the_other_experts_show_of_a_term_moves_an_experts_weight_for_it():
    """Evidence against the edge is added to the first two experts' sums alone."""
    alone, together = QualityModel(3, 0, 1000), QualityModel(3, 0, 1000)
    for model in (alone, together):
        for word, outcomes in [("yes", [1.0, 1, 0]), ("no", [0.0, 0, 1])] * 20:
            model.learn(word, model.estimate(word), np.array(outcomes))
    for expert in (0, 1):
        together.arrays_of(expert)["regression.products"][2] -= 50
    together.solve()
    assert together.estimate("no").mean[2] < alone.estimate("no").mean[2] - 0.01


def test_it_learns_from_how_much_a_text_repeats_itself():
    """Every word is new and all texts are as long, so nothing else tells them apart."""
    rng, model = np.random.default_rng(0), QualityModel(2, 0, 1000)

    def text(n_distinct):
        words = ["".join(word) for word in rng.choice(list("abcdefghij"), (n_distinct, 5))]
        return " ".join(words * (12 // n_distinct))

    for n_distinct, outcomes in [(12, [1.0, 0]), (3, [0.0, 1])] * 30:
        model.learn(given := text(n_distinct), model.estimate(given), np.array(outcomes))
    assert np.diff(model.estimate(text(3)).mean) > 0.3
    assert np.diff(model.estimate(text(12)).mean) < -0.3
