import numpy as np
import pandas as pd
import pytest

from metasense.selection.checkpoints import ALL_PAIRS, checkpoint_table
from metasense.selection.replay import (
    BANDITS,
    POLICIES,
    Replay,
    paper_contexts,
    replay_pair,
    scores_in_force,
)
from metasense.selection.settings import ReplaySettings

from helpers import mirror_stream, with_other_future

PAIR = ["expert0", "expert1"]
SETTINGS = ReplaySettings(streams={})
WINDOWS = pd.DataFrame(
    {"after_trials": [100, 100, 150, 150], "expert": PAIR * 2, "meta_d": [1, 2, 3, np.nan]}
)


def test_a_score_comes_into_force_on_the_trial_after_its_window():
    scores = scores_in_force(WINDOWS, PAIR[::-1], 200)
    assert scores.tolist() == [[2, 1]] * 50 + [[0, 3]] * 50


def test_the_context_is_each_experts_confidence_then_its_score():
    assert paper_contexts(np.array([[0.1, 0.2]]), np.array([[1, 2]])).tolist() == [[0.1, 1, 0.2, 2]]


def test_later_trials_do_not_change_earlier_choices():
    stream = mirror_stream([1, 2], 200)
    first, second = (
        replay_pair(s, WINDOWS, PAIR, SETTINGS) for s in (stream, with_other_future(stream, 160))
    )
    for policy in BANDITS:
        same = first.choices[policy] == second.choices[policy]
        assert same[:, :60].all()
        assert not same.all()


def test_the_oracle_is_right_whenever_either_expert_is():
    stream = mirror_stream([1, 2, 3], 200)
    replay = replay_pair(stream, WINDOWS, PAIR, SETTINGS)
    assert (replay.rewards("oracle")[0] == stream.correct[100:, :2].any(axis=1)).all()


def test_gains_are_over_the_expert_that_is_best_at_each_checkpoint():
    correct = np.array([[1, 0], [1, 1], [0, 1], [0, 1]], dtype=bool)
    always_first = dict.fromkeys(POLICIES, np.zeros((1, 4), dtype=int))
    replays = [
        Replay(["a", "b"], 100, correct, always_first),
        Replay(["b", "a2"], 100, correct[:, ::-1], always_first),
    ]
    table = checkpoint_table(replays, [102, 104], seed=0)
    rows = table[table["policy"] == "linucb"].set_index(["pair", "checkpoint"])
    figures = rows[["best_single", "accuracy", "gain"]]
    assert figures.loc["a+b", 102].tolist() == [1, 1, 0]
    assert figures.loc["a+b", 104].tolist() == [0.75, 0.5, -0.25]
    assert figures.loc[ALL_PAIRS, 104].tolist() == pytest.approx([0.75, 0.625, -0.125])
