"""The promise of `max_error`, as docs/abstention.md states it."""

import json
import math
from collections import deque

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.selection import Arbiter, replay_trials
from metasense.selection.abstention import MaxError

from streams import OPTIONS, by_item, live, logistic_trials

# Each gives the outcome, and knows what the rule decided.
ADVERSARIES = {
    "wrong when answered": lambda t, abstained, rng: abstained,
    "lulls, then falls": lambda t, abstained, rng: t % 1500 < 100,
    "a little too often wrong": lambda t, abstained, rng: abstained or rng.random() > 0.25,
}


@pytest.mark.parametrize("adversary", ADVERSARIES)
@pytest.mark.parametrize("target", [0.02, 0.1])
@pytest.mark.parametrize(("delay", "labelled"), [(0, 1), (40, 1), (0, 0.3)])
def test_the_bound_holds_after_every_item_against_an_adversary(adversary, target, delay, labelled):
    rule, rng, waiting = MaxError(target), np.random.default_rng(0), deque()
    errors = answers = withheld = largest = 0
    for t in range(4000):
        abstained = rule.abstains(1.0)  # p_correct gives no warning at all
        correct = ADVERSARIES[adversary](t, abstained, rng)
        is_labelled = rng.random() < labelled
        answers += is_labelled and not abstained
        errors += is_labelled and not abstained and not correct
        withheld += is_labelled and abstained
        waiting.append((abstained, correct) if is_labelled else None)
        if len(waiting) > delay and (due := waiting.popleft()):
            rule.learn(1.0, *due)
        assert errors - target * answers < (rule.restarts + 1) * (21 + delay)
        assert rule.restarts <= math.log2(1 + target * withheld / 5)
        largest = max(largest, errors - target * answers)
    assert largest >= 20  # the adversary did reach the limit


def test_it_answers_again_after_a_collapse_that_it_learned_of_late():
    fallen = (np.arange(4000) >= 1000) & (np.arange(4000) < 1500)
    trials = logistic_trials(4000, np.where(fallen, -3, 3)[:, None], 1)
    found = replay_trials(trials, max_error=0.1, delay=200)
    abstained = found.choices["abstained"]
    assert abstained[1250:1400].all()
    assert abstained[-500:].mean() < 0.2
    assert found.restarts == 1


def test_on_steady_data_it_answers_nearly_as_much_as_the_target_allows():
    found = replay_trials(logistic_trials(5000, [0.5, 0.5], 1.5), max_error=0.1)
    by_chance = found.choices.sort_values("p_correct", ascending=False)["correct"].astype(float)
    most = np.flatnonzero(by_chance.expanding().mean() >= 0.9).max() / len(by_chance)
    assert found.error <= 0.1
    assert found.coverage > most - 0.08


@pytest.mark.parametrize("policy", ["metacognitive", "cascade", "fusion"])
def test_live_saved_and_replayed_abstain_alike(trials, policy):
    items = list(by_item(trials))
    options = {"policy": policy, "max_error": 0.04, **OPTIONS}
    arbiter, abstained = Arbiter(["a", "b", "c"], **options), []
    for item, answers, _ in items:
        if item == 300:
            arbiter = Arbiter.from_json(arbiter.to_json())
        abstained.append(arbiter.choose(answers).abstained)
        if item >= 9:
            arbiter.learn(item - 9, label=items[item - 9][2])
    assert (
        abstained[100:] == replay_trials(trials, delay=9, **options).choices["abstained"].tolist()
    )
    assert 0 < sum(abstained[300:]) < 300
    assert abstained != [d.p_correct < 0.94 for d in live(items, policy=policy, delay=9)]


def test_the_command_reports_what_its_file_shows(tmp_path, capsys):
    trials = logistic_trials(800, [1, 1], 1.5)
    trials.to_csv(file := tmp_path / "trials.csv", index=False)
    out, saved = tmp_path / "out.csv", tmp_path / "arbiter.json"
    command = ["replay", str(file), "--out", str(out), "--json"]
    main([*command, "--max-error", "0.1", "--save", str(saved)])
    figures, rows = json.loads(capsys.readouterr().out), pd.read_csv(out)
    given = rows[~rows["abstained"]].merge(trials.rename(columns={"expert": "chosen"}))
    assert figures["coverage"] == pytest.approx(len(given) / 700)
    assert figures["error"] == pytest.approx(1 - given["correct"].mean())
    assert Arbiter.load(saved).abstention.target == 0.1
    main(command)
    assert list(pd.read_csv(out)) == ["item", "chosen"]
    assert main([*command[:2], "--save", str(saved), "--pairs"]) != 0
    assert main([*command[:2], "--save", str(file)]) != 0


def test_with_nothing_answered_there_is_no_error_to_report():
    found = replay_trials(logistic_trials(300, [0, 0], 0), max_error=0.001)
    assert (found.coverage, found.error) == (0, None)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda _: Arbiter(["a"], max_error=10), "such as 0.1 for 10%"),
        (lambda _: Arbiter(["a"], max_error=0.1, abstain_below=0.5), "not both"),
        (lambda trials: replay_trials(trials, max_error=0, **OPTIONS), "above 0"),
        (lambda t: replay_trials(t, max_error=0.1, policy="oracle", **OPTIONS), "hindsight"),
    ],
)
def test_misuse_is_named(trials, attempt, message):
    with pytest.raises(MetasenseError, match=message):
        attempt(trials)
