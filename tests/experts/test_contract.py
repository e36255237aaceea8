"""check_expert on the built-in back ends, on the manual's example and on broken experts."""

import itertools
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from metasense import user_code
from metasense.errors import MetasenseError
from metasense.experts import Expert, ExpertAnswer, ExpertItem, check_expert, run_experts
from metasense.experts.streams import streams_of_images

from expert_runs import expert_of
from tiny_experts import BUILT_IN, ON_TEXTS, TEXTS

EXAMPLE = f"{Path(__file__).parents[2]}/examples/own_expert.py:NearestNeighbours"
NearestNeighbours = user_code.load(EXAMPLE)


@pytest.fixture(scope="module")
def sample(digits):
    """Enough of each of three digits for a probe."""
    stream = streams_of_images(digits)["s"]
    pairs = zip(stream.examples, stream.example_labels, strict=True)
    items, labels = zip(*pairs, strict=True)
    commonest = sorted(set(labels), key=lambda label: (-labels.count(label), label))[:3]
    rows = [row for row, label in enumerate(labels) if label in commonest]
    return [items[row] for row in rows], [labels[row] for row in rows]


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_back_end_and_head_keeps_the_contract(name, sample, tmp_path):
    settings = BUILT_IN[name](tmp_path)
    check_expert(lambda: expert_of(**settings), *sample)


@pytest.mark.parametrize("name", ON_TEXTS)
def test_each_back_end_on_texts_keeps_the_contract(name, tmp_path):
    settings = ON_TEXTS[name](tmp_path)
    texts, labels = TEXTS
    check_expert(lambda: expert_of(**settings), [ExpertItem(t, t) for t in texts], labels)


def test_the_example_keeps_the_contract_alone_and_through_its_back_end(sample):
    check_expert(NearestNeighbours, *sample)
    check_expert(lambda: expert_of(backend="custom", model=EXAMPLE, options={"k": 3}), *sample)


class LeansOnItsBatch(NearestNeighbours):
    def answer(self, items):
        return [replace(a, confidence=1 / len(items)) for a in super().answer(items)]


class FitsAtRandom(NearestNeighbours):
    seeds = itertools.count()

    def fit(self, examples, labels, classes):
        super().fit(examples, np.random.default_rng(next(self.seeds)).permutation(labels), classes)


class FitsOnlyOnce(NearestNeighbours):
    def fit(self, examples, labels, classes):
        if not hasattr(self, "classes"):
            super().fit(examples, labels, classes)


class CostsTheWholeBatch(NearestNeighbours):
    def cost(self, items):
        return {"gflops": len(items)}


class CostsLessThanNothing(NearestNeighbours):
    def cost(self, items):
        return {"dollars": -1}


class CostsABareNumber(NearestNeighbours):
    def cost(self, items):
        return 1.5


class SavesNothing(NearestNeighbours):
    save, load = Expert.save, Expert.load


class LoadsItsClassesBackwards(NearestNeighbours):
    def load(self, folder):
        super().load(folder)
        self.classes.reverse()


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (LeansOnItsBatch, "alike in any batch"),
        (FitsAtRandom, "fit alike each time"),
        (FitsOnlyOnce, "forget an earlier fit"),
        (CostsTheWholeBatch, r"mean cost of an item\. In gflops, it gave 1\.0 for an item"),
        (CostsLessThanNothing, "cost in dollars is -1"),
        (CostsABareNumber, "must give a dict"),
        (SavesNothing, r"saved and loaded\. AttributeError"),
        (LoadsItsClassesBackwards, r"saved and loaded\. It gave"),
    ],
)
def test_each_broken_promise_is_named_and_no_other(sample, broken, message):
    with pytest.raises(MetasenseError, match=message) as raised:
        check_expert(broken, *sample)
    assert len(str(raised.value).splitlines()) == 1 or broken is FitsAtRandom


def first_with(**changes):
    return lambda answers: [replace(answers[0], **changes), *answers[1:]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda answers: answers[1:], "gave 7 answers to 8 items"),
        (lambda answers: None, "gave no list of answers"),
        (lambda answers: [("six", 0.5)] * len(answers), "is a tuple"),
        (first_with(prediction=1), "a class's name as text"),
        (first_with(prediction="cat"), "'cat', which is not among the classes"),
        (first_with(confidence=95), "confidence 95"),
        (first_with(confidence=np.nan), "confidence nan"),
        (first_with(score=np.nan), "score nan"),
        (first_with(probabilities=[0.5, 0.5]), "one probability for each class"),
        (first_with(probabilities=[0.5, 0.5, 0.5]), "must sum to 1"),
        (first_with(probabilities=[2, -1, 0]), "must sum to 1"),
        (first_with(probabilities=None), "has no probabilities, and others have"),
    ],
)
def test_an_answer_that_would_give_a_wrong_number_is_refused(sample, spoil, message):
    class Spoilt(NearestNeighbours):
        def answer(self, items):
            return spoil(super().answer(items))

    with pytest.raises(MetasenseError, match=message):
        check_expert(Spoilt, *sample)


class Parity(Expert):
    def answer(self, items):
        return [ExpertAnswer("even", 1 if item.content % 4 == 0 else 0.25) for item in items]


def test_an_expert_of_one_method_runs_outside_the_pipeline():
    items = [ExpertItem(f"n{number}", number) for number in range(40)]
    labels = ["even", "odd"] * 20
    check_expert(Parity, items, labels)
    trials = run_experts({"a": Parity(), "b": Parity()}, items, labels, batch_size=7)
    assert trials.experts == ("a", "b")
    assert trials.frame["correct"].tolist() == [1, 0] * 40
    assert trials.is_probability
    assert trials.frame["confidence"].tolist() == [1, 0.25, 0.25, 0.25] * 20
    with pytest.raises(MetasenseError, match="a label for each item"):
        run_experts({"a": Parity()}, items, labels[1:])


def test_the_interface_needs_neither_torch_nor_pil():
    script = "import sys; from metasense.experts import *; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "metasense.experts.run" in imported
    assert {"torch", "PIL", "safetensors"}.isdisjoint(imported)


class Leaning(Expert):
    def answer(self, items):
        return ExpertAnswer.from_logits([[0, item.content] for item in items], ["odd", "even"])


def test_with_their_classes_experts_keep_the_probabilities_that_fusion_needs():
    items, labels = [ExpertItem(f"n{number}", number) for number in (-1, 2)], ["odd", "even"]
    trials = run_experts({"a": Leaning()}, items, labels, classes=labels)
    assert trials.classes == ("odd", "even")
    assert trials.probabilities[:, 1] == pytest.approx([0.269, 0.881], abs=1e-3)
