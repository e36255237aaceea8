import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from metasense.calibration.comparison import compare, with_baselines
from metasense.calibration.settings import CalibrationSettings


@pytest.fixture
def overconfident():
    rng = np.random.default_rng(0)
    score = rng.normal(4, 2, 600)
    return pd.DataFrame(
        {
            "item": range(600),
            "expert": "base_softmax",
            "confidence": expit(score),
            "correct": rng.random(600) < expit(score - 4),
            "score": score,
            "domain": "made",
            "split": np.repeat(["validation", "test"], 300),
        }
    )


def test_baselines_learn_from_validation_answers_alone(overconfident):
    flipped = overconfident["correct"] ^ (overconfident["split"] == "test")
    systems = with_baselines(overconfident)
    assert set(systems["split"]) == {"test"}
    assert systems["confidence"].equals(
        with_baselines(overconfident.assign(correct=flipped))["confidence"]
    )


def test_differences_are_paired_with_the_platt_scaled_baseline(overconfident):
    table = compare(with_baselines(overconfident), CalibrationSettings())
    rows = table.set_index(["system", "metric"])
    test = overconfident.iloc[300:]
    brier = rows.loc["base_softmax", "brier"]
    assert brier["value"] == pytest.approx(((test["confidence"] - test["correct"]) ** 2).mean())
    assert 0 < brier["difference_lower"] < brier["difference"] < brier["difference_upper"]
    accuracy = rows.loc["base_softmax", "accuracy"]
    assert accuracy["upper"] - accuracy["lower"] == pytest.approx(0.113, abs=0.01)
    assert accuracy["difference_lower"] == accuracy["difference_upper"] == 0
    assert rows.loc[("base_constant", "auroc"), "value"] == 0.5
