"""`replay` and `report` on what `metasense journal` writes."""

import json

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.selection import Arbiter, replay_trials
from metasense.trials import read_trials

from gateways import gateway

N_ITEMS = 70


def export(arbiter, feedback):
    """Serve two experts, of which b states no confidence in every third answer."""
    arbiter.save("arbiter.json")
    rng, decisions = np.random.default_rng(0), []
    with gateway("--arbiter", "arbiter.json", "--state", "state") as served:
        for item in range(N_ITEMS):
            sure = rng.random()
            right = {"a": bool(rng.random() < sure), "b": bool(rng.random() < 0.9)}
            answers = {
                "a": {"confidence": sure, "prediction": "x"},
                "b": {"confidence": rng.random() if item % 3 else None, "prediction": "y"},
            }
            decisions.append(served.post("/choose", answers=answers, item=item))
            served.post("/feedback", item=item, correct=feedback(decisions[-1], right))
    assert main(["journal", "state", "--out", "log.csv"]) == 0
    return decisions


def test_a_log_in_which_all_ran_replays_as_it_was_served():
    decisions = export(Arbiter(["a", "b"], burn_in=10), lambda decision, right: right)
    result = replay_trials("log.csv", burn_in=10)
    assert result.choices["chosen"].tolist() == [each["expert"] for each in decisions[10:]]
    assert "b" in [each["expert"] for each in decisions[12::3]]
    assert not any("arbiter's log" in warning for warning in result.warnings)

    log = pd.read_csv("log.csv")
    failed = log["confidence"].isna() & ~log["selected"]
    answered = read_trials(log.assign(prediction=log["prediction"].mask(failed))).matrix().answered
    assert (~answered).sum() == failed.sum() > 0
    assert replay_trials(log.assign(confidence=np.nan), burn_in=10).n_items == N_ITEMS - 10


@pytest.mark.parametrize("graded", ["asked", pytest.param("chosen", marks=pytest.mark.slow)])
def test_a_cascades_log_is_compared_only_under_a_warning(graded, capsys):
    def feedback(decision, right):
        names = decision["asked"] if graded == "asked" else [decision["expert"]]
        return {name: right[name] for name in names}

    costs = {"a": 1, "b": 5}
    export(Arbiter(["a", "b"], policy="cascade", costs=costs, budget=4, burn_in=10), feedback)
    capsys.readouterr()
    status = main(["replay", "log.csv", "--burn-in=5"])
    out, err = capsys.readouterr()
    assert "warning: This is an arbiter's log" in err
    assert "grade them as wrong" not in err
    if graded == "asked":
        assert out.startswith("Warning: an arbiter picked these items")
        assert "arbiter's log" in replay_trials("log.csv", burn_in=5).warnings[0]
    else:
        assert (status, out) == (1, "")

    assert main(["report", "log.csv", "--burn-in=5", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert "arbiter's log" in report["warnings"][0]
    assert all("arbiter's log" in finding["detail"] for finding in report["findings"])
