"""The fixed threshold of `--max-error`, on populations whose true errors are known."""

import json

import numpy as np
import pandas as pd
import pytest

from metasense.calibration import calibrate_trials
from metasense.calibration.error_control import safe_threshold
from metasense.cli import main
from metasense.errors import MetasenseError

LEVELS = np.linspace(0.005, 0.995, 100)
# The chance of an error at each level of confidence.
POPULATIONS = {
    "calibrated": 0.4 * (1 - LEVELS),
    "no threshold is safe": np.full(100, 0.102),
    "worst when surest": np.where(LEVELS > 0.9, 0.3, 0.08),
}


@pytest.mark.parametrize("name", POPULATIONS)
def test_the_bound_is_broken_in_few_samples(name):
    chances, rng = POPULATIONS[name], np.random.default_rng(0)
    n_broken, coverages = 0, []
    for _ in range(400):
        places = rng.integers(100, size=1000)
        correct = rng.random(1000) >= chances[places]
        answered = safe_threshold(LEVELS[places], correct, 0.1, lowest=0.0) <= LEVELS
        n_broken += answered.any() and chances[answered].mean() > 0.1
        coverages.append(answered.mean())
    assert n_broken <= 28  # 5%, and two standard errors
    if name == "calibrated":
        assert 0.25 < np.mean(coverages) < 0.5  # knowing the truth would give 0.5


def answers(n_items, seed=0):
    rng = np.random.default_rng(seed)
    confidence = rng.beta(4, 1, n_items)
    correct = rng.random(n_items) < confidence
    return pd.DataFrame({"item": range(n_items), "confidence": confidence, "correct": correct})


def row_of(frame, max_error=0.1):
    return calibrate_trials(frame, measures=["accuracy"], max_error=max_error).iloc[0]


def test_repeats_of_a_few_items_prove_nothing():
    few = answers(15).assign(correct=True)
    assert np.isnan(row_of(pd.concat([few] * 100))["threshold"])
    assert row_of(pd.concat([few] * 100).assign(item=range(1500)))["coverage"] == 1


def test_an_answer_without_a_confidence_is_declined():
    frame = answers(1000).assign(correct=True)
    frame.loc[:99, ["confidence", "correct"]] = np.nan, False
    assert row_of(frame)[["coverage", "error"]].tolist() == [0.9, 0]


def test_the_threshold_that_is_printed_gives_the_figures_beside_it(tmp_path, capsys):
    (frame := answers(2000)).to_csv(file := tmp_path / "t.csv", index=False)
    command = ["calibration", str(file), "--max-error", "0.1", "--measures", "accuracy"]
    assert main([*command, "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    answered = frame[frame["confidence"] >= row["threshold"]]
    assert row["coverage"] == len(answered) / 2000 > 0.2
    assert row["error"] == pytest.approx(1 - answered["correct"].mean())
    assert main(command) == 0
    assert f" {row['threshold']!r} " in capsys.readouterr().out


@pytest.mark.parametrize("max_error", [0, 10, "low"])
def test_a_target_that_is_no_share_is_refused(max_error):
    with pytest.raises(MetasenseError, match="above 0 and below 1"):
        row_of(answers(50), max_error)


def test_a_threshold_on_an_entropy_is_in_its_own_terms(tmp_path, capsys):
    frame = answers(2000)
    frame["entropy"] = -np.log(frame.pop("confidence"))
    row = row_of(frame)
    assert row["coverage"] == (frame["entropy"] <= row["threshold"]).mean() > 0.2
    frame.to_csv(file := tmp_path / "t.csv", index=False)
    assert main(["calibration", str(file), "--max-error", "0.1", "--measures", "accuracy"]) == 0
    assert "at the threshold or below" in capsys.readouterr().out
