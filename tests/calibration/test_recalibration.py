from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from metasense.calibration import Recalibrator, calibrate_trials
from metasense.cli import main
from metasense.errors import MetasenseError

STORED = Path(__file__).with_name("stored")


def answers(n_items=3000, seed=0):
    """`bold` triples its log odds, and `honest` states them."""
    rng = np.random.default_rng(seed)
    frames = []
    for name, stretch in {"bold": 3, "honest": 1}.items():
        log_odds = rng.normal(0.8, 1, n_items)
        correct = rng.random(n_items) < expit(log_odds)
        columns = {"confidence": expit(stretch * log_odds), "correct": correct, "topic": "=a"}
        frames.append(pd.DataFrame({"item": range(n_items), "expert": name, **columns}))
    return pd.concat(frames, ignore_index=True)


@pytest.mark.parametrize(("method", "tolerance"), [("platt", 0.03), ("isotonic", 0.08)])
def test_a_saved_map_gives_the_true_chances(method, tolerance, tmp_path):
    Recalibrator.fit(answers(), method=method).save(tmp_path / "map.json")
    loaded = Recalibrator.load(tmp_path / "map.json")
    stated = np.array([0.3, 0.9, 0.99, np.nan])
    expected = pytest.approx(expit(logit(stated) / 3), abs=tolerance, nan_ok=True)
    assert loaded.apply(stated, "bold") == expected
    assert 0 < loaded.apply(0, "bold") < loaded.apply(1, "bold") < 1
    assert loaded.held_out.set_index("expert").at["bold", "brier_change_upper"] < 0


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_a_gain_is_seldom_claimed_for_an_expert_that_is_calibrated(method):
    fits = [Recalibrator.fit(answers(100, seed)[100:], method=method) for seed in range(20)]
    assert sum(fit.held_out["brier_change_upper"].item() < 0 for fit in fits) <= 1


def test_ratings_become_probabilities_and_are_not_mixed_up_with_them():
    stated = answers().query("expert == 'honest'")
    rated = stated.assign(confidence=1000 * np.ceil(stated["confidence"] * 5))
    fitted = Recalibrator.fit(rated, scale="rating")
    accuracy = rated.groupby("confidence")["correct"].mean()[2000:]
    assert fitted.apply(accuracy.index) == pytest.approx(accuracy.to_numpy(), abs=0.06)
    with pytest.raises(MetasenseError, match="is a probability, and the map is for a rating"):
        fitted.apply_trials(stated)


def test_the_commands_mend_a_new_file_in_percent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answers().to_csv("old.csv", index=False)
    new = answers(seed=1)
    new.assign(confidence=100 * new["confidence"]).to_csv("new.csv", index=False)
    new.drop(columns="correct").to_csv("ungraded.csv", index=False)
    assert main(["recalibrate", "old.csv", "--save", "map.json"]) == 0
    apply = ["--apply", "map.json", "--out"]
    assert main(["recalibrate", "new.csv", "--scale", "percent", *apply, "mended.csv"]) == 0
    assert main(["recalibrate", "ungraded.csv", *apply, "chances.csv"]) == 0
    before, after = (
        calibrate_trials(trials, measures=["ece", "auroc"], intervals=False).iloc[0]
        for trials in (new, "mended.csv")
    )
    assert after["ece"] < before["ece"] / 3
    assert after["auroc"] == pytest.approx(before["auroc"], abs=1e-3)
    mended, chances = pd.read_csv("mended.csv"), pd.read_csv("chances.csv")
    assert np.allclose(mended["confidence"], chances["confidence"])
    assert np.allclose(mended["stated"], new["confidence"])
    assert set(mended["topic"]) == {"'=a"}


def test_a_stored_map_opens_and_a_wrong_file_is_named(tmp_path):
    stored = Recalibrator.load(STORED / "recalibrator-1.json")
    assert stored.apply(0.9, "by_line") == pytest.approx(0.75)
    assert stored.apply(0.7, "by_points") == pytest.approx(0.6)
    with pytest.raises(MetasenseError, match="no map for the expert 'new', only for by_line"):
        stored.apply(0.9, "new")
    for text, cause in {"{": "no saved recalibrator", '{"format": 2}': "Upgrade"}.items():
        (tmp_path / "map.json").write_text(text)
        with pytest.raises(MetasenseError, match=cause):
            Recalibrator.load(tmp_path / "map.json")
