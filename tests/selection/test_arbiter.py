import copy
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, grading

from streams import CLASSES, by_item, live

ANSWERS = {"a": Answer(0.9, "cat"), "b": Answer(0.6, "dog")}


def test_it_abstains_below_the_threshold_and_is_more_often_right_above(trials):
    items = list(by_item(trials))
    decisions = live(items, abstain_below=0.8)
    right = np.array(
        [d.prediction == label for d, (*_, label) in zip(decisions, items, strict=True)]
    )
    abstained = np.array([d.abstained for d in decisions])
    assert abstained.tolist() == [d.p_correct < 0.8 for d in decisions]
    assert right[~abstained].mean() > 0.9 > 0.75 > right[abstained].mean()


def test_a_label_the_experts_outcomes_and_the_decisions_alone_teach_alike():
    def trained(feedback_of, **options):
        arbiter = Arbiter(["a", "b"], burn_in=0, **options)
        for _ in range(60):
            decision = arbiter.choose(ANSWERS)
            arbiter.learn(decision, **feedback_of(decision))
        return arbiter.choose(ANSWERS)

    by_label = trained(lambda _: {"label": "dog"})
    assert by_label.expert == "b"
    assert trained(lambda _: {"correct": {"a": False, "b": np.True_}}) == by_label
    assert trained(lambda d: {"correct": d.expert == "b"}) == trained(
        lambda _: {"label": "dog"}, feedback="chosen"
    )


def test_the_cascade_calls_only_the_experts_that_it_asks():
    arbiter = Arbiter(["a", "b"], policy="cascade", costs={"a": 1, "b": 9}, budget=2, burn_in=10)
    called, rng = [], np.random.default_rng(0)
    experts = {name: lambda name=name: called.append(name) or rng.random() for name in "ab"}
    decisions = [arbiter.choose(experts) for _ in range(300)]
    assert called == [name for decision in decisions for name in decision.asked]
    assert 10 < called.count("b") <= 10 + 290 / 8


def test_other_threads_decide_while_an_expert_runs():
    arbiter = Arbiter(["a", "b"])
    with ThreadPoolExecutor(1) as pool:

        def slow():
            return pool.submit(arbiter.choose, ANSWERS).result(timeout=30).p_correct

        assert arbiter.choose({"a": slow}).item == 1


def test_automatic_numbers_keep_clear_of_given_ones_also_after_loading():
    arbiter, items = Arbiter(["a", "b"]), []
    for number in range(1, 6):
        items.append(arbiter.choose(ANSWERS, item=number).item)
        arbiter = Arbiter.from_json(arbiter.to_json())
        items.append(arbiter.choose(ANSWERS).item)
    arbiter.choose(ANSWERS, item=-12)  # the next automatic one
    assert len({*items, -12, arbiter.choose(ANSWERS).item}) == 12


def test_an_item_that_is_waiting_is_refused_before_any_expert_runs():
    arbiter = Arbiter(["a", "b"])
    arbiter.choose(ANSWERS)
    with pytest.raises(MetasenseError, match="already waiting"):
        arbiter.choose({"a": lambda: pytest.fail("a ran")}, item=0)


def test_a_label_that_is_no_class_is_refused_and_can_be_given_again():
    arbiter = Arbiter(["a"], classes=["cat", "dog"])
    decision = arbiter.choose({"a": Answer(probabilities=[0.7, 0.3])})
    with pytest.raises(MetasenseError, match="'Cat' is not among the classes: 'cat', 'dog'"):
        arbiter.learn(decision, label="Cat")
    arbiter.learn(decision, label="cat")


@pytest.mark.parametrize("absent", [{}, {"a": None}, {"a": math.nan}, {"a": Answer(math.nan)}])
def test_an_absent_expert_is_not_chosen(absent):
    assert Arbiter(["a", "b"]).choose(absent | {"b": 0.1}).expert == "b"


def test_labels_that_never_come_take_bounded_memory():
    arbiter = Arbiter(["a", "b"], max_pending=3)
    for _ in range(10):
        arbiter.choose(ANSWERS)
    assert arbiter.pending == (7, 8, 9)
    with pytest.raises(MetasenseError, match="older than max_pending"):
        arbiter.learn(6, correct=True)


def test_threads_share_an_arbiter():
    arbiter = Arbiter(["a", "b"])

    def serve(number):
        decision = arbiter.choose({"a": number % 7 / 7, "b": number % 5 / 5})
        arbiter.learn(decision, correct={"a": False, "b": True})
        return decision.item

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(serve, range(2000))) == list(range(2000))
    assert arbiter.choose(ANSWERS).expert == "b"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"experts": "ab"}, "must be a list"),
        ({"experts": []}, "one or more names"),
        ({"experts": ["a", "a"]}, "has a twice"),
        ({"policy": "best"}, "no policy 'best'. They are metacognitive"),
        ({"policy": "oracle"}, "needs hindsight"),
        ({"policy": "fusion"}, "needs their classes"),
        ({"policy": "cascade"}, "needs each expert's cost"),
        ({"policy": "cascade", "costs": {"a": 1, "b": 2}}, "needs a budget"),
        ({"policy": "cascade", "costs": {"a": 1, "b": 2}, "budget": 0.5}, "cannot pay for even a"),
        ({"costs": {"a": 1}}, "No cost is given for b"),
        ({"memory": 0}, "memory must be greater"),
        ({"memroy": 100}, "no setting memroy"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(MetasenseError, match=message):
        Arbiter(**{"experts": ["a", "b"]} | options)


@pytest.mark.parametrize(
    ("classes", "answers", "message"),
    [
        ((), {"z": 0.5}, "no expert 'z'"),
        ((), [0.5, 0.6], "must be a dict"),
        ((), {}, "None of the experts"),
        ((), {"a": 87}, "outside 0 to 1"),
        ((), {"a": "0.5"}, "finite number"),
        ((), {"a": Answer(0.5, score=math.inf)}, "finite number"),
        ((), {"a": Answer(0.5, cost=-1)}, "cost of a must be a number from 0"),
        ((), {"a": Answer(score=2.0)}, "needs a confidence"),
        ((), {"a": Answer(probabilities=[0.5, 0.5])}, "needs their classes"),
        (CLASSES, {"a": 0.5}, "must give 5 probabilities"),
        (CLASSES, {"a": Answer(probabilities=[3, 1, -2, 0, -1])}, "must give 5 probabilities"),
        (CLASSES, {"a": Answer(0.2, "yak", [0.2] * 5)}, "not in classes"),
    ],
)
def test_bad_answers_are_named(classes, answers, message):
    with pytest.raises(MetasenseError, match=message):
        Arbiter(["a", "b"], classes=classes).choose(answers)


@pytest.mark.parametrize(
    ("feedback", "message"),
    [
        ({}, "needs correct or label"),
        ({"correct": "no"}, "true or false"),
        ({"correct": 1.5}, "true or false"),
        ({"correct": {"z": True}}, "no expert 'z'"),
        ({"label": 3}, "another type"),
    ],
)
def test_bad_feedback_is_named_and_can_be_given_again(feedback, message):
    arbiter = Arbiter(["a", "b"])
    decision = arbiter.choose(ANSWERS, item="q1")
    with pytest.raises(MetasenseError, match="already waiting"):
        arbiter.choose(ANSWERS, item="q1")
    with pytest.raises(MetasenseError, match=message):
        arbiter.learn(decision, **feedback)
    arbiter.learn("q1", correct=True)
    with pytest.raises(MetasenseError, match="not waiting"):
        arbiter.learn("q1", correct=True)


def test_a_copy_is_refused_since_it_would_share_the_cores_memory():
    with pytest.raises((MetasenseError, TypeError)):
        copy.deepcopy(Arbiter(["a", "b"]))


def test_a_confidence_may_overshoot_by_rounding():
    def p_correct(confidence):
        return Arbiter(["a"]).choose({"a": lambda: confidence}).p_correct

    assert (p_correct(1.0000001), p_correct(-1e-9)) == (p_correct(1), p_correct(0))
    with pytest.raises(MetasenseError, match=r"is 1\.0002, outside 0 to 1"):
        p_correct(1.0002)


def test_a_label_that_differs_in_case_alone_is_named_once(caplog, monkeypatch):
    monkeypatch.setattr(grading, "_warned_of_spelling", threading.Event())
    arbiter = Arbiter(["a"])
    for label in ("B", "c", "b", "b "):
        arbiter.learn(arbiter.choose({"a": Answer(0.9, "B")}), label=label)
    (record,) = caplog.records
    assert "'B' counts as wrong, since the label is 'b'" in record.message
