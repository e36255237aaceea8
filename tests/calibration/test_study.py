import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from metasense.calibration.settings import CalibrationSettings
from metasense.llm.study.baselines import with_baselines
from metasense.llm.study.study import run_study
from metasense.report.study_figures import plot_study
from metasense.report.study_tables import model_blocks
from metasense.trials.logits import top_log_odds

DOMAINS = np.repeat(["home", "home", "far", "farther"], [250, 400, 200, 50])


@pytest.fixture(scope="module")
def answers():
    """A softmax that is three times too sharp, a head that knows better, and blind attention."""
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(900, 4))
    right, picks = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1), logits.argmax(axis=1)
    shared = {
        **{"item": range(900), "correct": picks == right, "domain": DOMAINS, "form": "choice"},
        "split": np.repeat(["validation", "test"], [250, 650]),
    }
    choices = {"log_likelihoods": list(3 * logits), "picked_choice": picks, "right_choice": right}
    choices |= {"n_tokens": [[1] * 4] * 900, "n_characters": [[5] * 4] * 900, "rule": "sum"}
    scores = {
        "softmax": top_log_odds(3 * logits),
        "head": rng.normal(2 * (picks == right) - 1, 1.4),
        "attention": rng.normal(size=900),
    }
    return pd.concat(
        (
            pd.DataFrame(shared | (choices if source == "softmax" else {})).assign(
                expert=f"{weights}_{source}".replace("base_head", "frozen_head"),
                score=score,
                confidence=expit(score),
            )
            for weights in ("base", "paper")
            for source, score in scores.items()
        ),
        ignore_index=True,
    )


@pytest.fixture(scope="module")
def study(answers):
    return run_study(answers, {"home"}, ["paper"], CalibrationSettings())


def test_baselines_learn_from_validation_answers_alone(answers):
    test = answers["split"] == "test"
    other = answers.assign(
        correct=answers["correct"] ^ test, right_choice=answers["right_choice"].mask(test, 0)
    )
    first, second = (
        with_baselines(a, scaled_too=["paper_head"], gate=0.3) for a in (answers, other)
    )
    assert first["item"].min() == 250
    assert first["confidence"].equals(second["confidence"])


def test_scaling_mends_the_softmax_and_out_of_domain_benchmarks_count_alike(study):
    values = study.values.set_index(["group", "system", "metric"])["value"].sort_index()
    for scaled in ("base_temperature", "base_platt"):
        assert values["in domain", scaled, "ece"] < 0.5 * values["in domain", "base_softmax", "ece"]
    assert values["in domain", "base_constant", "auroc"] == 0.5
    apart = [values[group, "base_softmax", "brier"] for group in ("far", "farther")]
    assert values["out of domain", "base_softmax", "brier"] == pytest.approx(np.mean(apart))


def test_differences_are_paired_with_the_best_scaled_baseline(study):
    brier = study.values.query("group == 'in domain' and metric == 'brier'").set_index("system")[
        "value"
    ]
    gaps = study.differences.query("group == 'in domain' and role == 'best scaled'")
    gaps = gaps.set_index(["system", "metric"])
    head = gaps.loc["frozen_head", "brier"]
    best = brier[["base_temperature", "base_platt", "base_constant"]].min()
    assert head["value"] == pytest.approx(brier["frozen_head"] - best)
    assert head["lower"] < head["value"] < head["upper"] < 0
    assert gaps.loc["frozen_head", "accuracy"][["lower", "upper", "p"]].tolist() == [0, 0, 1]


def test_one_in_k_is_a_baseline_and_each_head_is_averaged_with_it(study):
    confidence = study.systems.pivot(index="item", columns="expert", values="confidence")
    assert set(confidence["base_uniform"]) == {0.25}
    assert np.allclose(confidence["frozen_averaged"], (confidence["frozen_head"] + 0.25) / 2)
    assert "paper_averaged" not in confidence
    assert "base_uniform" in set(study.differences["reference"])


def test_the_learning_curve_pairs_the_head_with_platt_scaling_on_the_same_labels(answers):
    at_home = answers[answers["domain"] == "home"]
    renamed = {"frozen_head": "frozen_head_250", "paper_attention": "base_platt_250"}
    curve = at_home[at_home["expert"].isin(renamed)].replace({"expert": renamed})
    base = at_home[~at_home["expert"].str.startswith("paper")]
    study = run_study(pd.concat([base, curve]), {"home"}, [], CalibrationSettings())
    test = curve[curve["split"] == "test"]
    brier = ((test["confidence"] - test["correct"]) ** 2).groupby(test["expert"]).mean()
    gap = brier["frozen_head_250"] - brier["base_platt_250"]
    blocks = model_blocks("m", study.values, study.differences, study.conformal)
    row = blocks[blocks.index("## Learning curve") + 2].splitlines()[2]
    row = " ".join(row.split())
    assert row.startswith(f"| in domain | 250 | {brier['frozen_head_250']:.3f}")
    assert f"{abs(gap):.4f} [" in row
    assert "frozen_head_250" not in "".join(blocks)


def test_the_gate_runs_from_attention_alone_to_the_head_alone(study):
    sweep = study.gates.query("system == 'paper_head' and group == 'in domain'").set_index(
        "threshold"
    )
    brier = study.values.query("group == 'in domain' and metric == 'brier'").set_index("system")[
        "value"
    ]
    assert sweep["head_runs"][[0, 1]].tolist() == [0, 1]
    expected = brier[["base_attention", "paper_gated", "paper_head"]].tolist()
    assert sweep["brier"][[0, 0.3, 1]].tolist() == pytest.approx(expected)


def test_conformal_sets_cover_about_nine_in_ten(study):
    home = study.conformal.query("system == 'base_softmax' and domain == 'home'").iloc[0]
    assert home["coverage"] == pytest.approx(0.9, abs=0.05)
    assert (
        2
        < home["set_size_lower"]
        < home["set_size"]
        < home["set_size_upper"]
        < home["choices"]
        == 4
    )


def test_the_papers_tables_and_figures_come_out(study, tmp_path):
    text = "\n".join(model_blocks("m", study.values, study.differences, study.conformal))
    assert all(f"(as Table {number})" in text for number in range(2, 6))
    plot_study("m", study, 15, tmp_path)
    assert {"confidence_and_accuracy", "benchmarks", "gate"} <= {p.stem for p in tmp_path.iterdir()}
