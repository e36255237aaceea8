"""Fits of single trials: covariates, items and levels of difficulty."""

import html

import arviz
import numpy as np
import pandas as pd
import pytest
from single_trials import answered, planned

from metasense.errors import MetasenseError
from metasense.metad import fit_bayes, simulate_counts, trials_from_counts
from metasense.report import methods_paragraph, write_fit_report

pytestmark = pytest.mark.slow
SHORT = {"chains": 2, "warmup": 150, "draws": 150, "backend": "cpu"}
TINY = SHORT | {"warmup": 40, "draws": 20}


def row(table, parameter, of):
    return table.set_index(["parameter", "of"]).loc[parameter, of]


def assert_near(found, truth):
    assert abs(found["mean"] - truth) < 3 * found["sd"]


def timed(n_subjects, n_trials):
    plan = planned(n_subjects, n_trials)
    return plan.assign(rt=np.exp(0.4 * plan["x"]))


@pytest.fixture(scope="module")
def slow_is_worse():
    plan = timed(8, 600)
    late = plan["rt"].to_numpy() - 1
    return answered(plan, d_prime=1.8 - 0.4 * late, m_ratio=0.9 * np.exp(-0.8 * late))


@pytest.fixture(scope="module")
def fit(slow_is_worse):
    return fit_bayes(slow_is_worse, formula="~ rt", **SHORT)


def test_a_covariates_effects_are_found_from_every_trial(fit):
    assert fit.settings["data"]["n_trials"] == fit.estimates["n_trials"].sum() == 4800
    on_ratio = row(fit.group, "effect", "rt")
    assert_near(on_ratio, -0.8)
    assert on_ratio["upper"] < 0
    assert_near(row(fit.type1, "d_prime_effect", "rt"), -0.4)
    assert_near(row(fit.type1, "c_effect", "rt"), 0)
    assert fit.diagnostics.r_hat < 1.1


def test_means_and_contrasts_are_m_ratios_at_the_values_asked_for(fit):
    at = {"rt": [0.5, 1.5]}
    fast, slow = fit.means(at=at).to_dict("records")
    assert_near(fast, 0.9 * np.exp(0.4))
    assert_near(slow, 0.9 * np.exp(-0.4))
    assert fit.contrasts(at=at)["mean"][0] == pytest.approx(slow["mean"] - fast["mean"])


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_loo_prefers_the_covariate_to_a_fit_of_counts(fit, slow_is_worse):
    of_counts = fit_bayes(slow_is_worse, **SHORT)
    assert of_counts.predictions["observed_data"].equals(fit.predictions["observed_data"])
    ranked = arviz.compare({"counts": of_counts.to_arviz(), "rt": fit.to_arviz()})
    assert ranked.index[0] == "rt"
    # The two likelihoods are of the same outcomes, so a mild covariate moves the total but little.
    best, second = ranked.filter(regex="^elpd(_loo)?$").squeeze()
    assert best == pytest.approx(second, rel=0.02)


def test_predictive_draws_follow_the_covariate(fit, slow_is_worse):
    tree = fit.predictions
    trials = slow_is_worse.iloc[tree["observed_data"]["trial"]]
    is_right = (tree["posterior_predictive"]["rating"].to_numpy() > 0) == trials["stimulus"].values
    predicted = pd.Series(is_right.mean(axis=(0, 1)), trials.index)
    observed, is_slow = trials["stimulus"] == trials["response"], trials["rt"] > 1.3
    assert -np.diff(observed.groupby(is_slow).mean()) > 0.03
    np.testing.assert_allclose(
        predicted.groupby(is_slow).mean(), observed.groupby(is_slow).mean(), atol=0.015
    )


def test_the_page_and_the_methods_describe_single_trials(fit, tmp_path):
    findings = {one["question"]: one for one in write_fit_report(fit, tmp_path / "fit.html")}
    assert findings["Does M-ratio vary with rt?"]["answer"].count("It is lower for rt") == 1
    assert findings["Does the model reproduce the ratings?"]["answer"].endswith("no misfit.")
    text, page = methods_paragraph(fit), html.unescape((tmp_path / "fit.html").read_text("utf-8"))
    assert text in page
    assert "errors are merely slower" in page
    for part in ("4,800 trials", "a term for each trial", "rt in a curve", "and slopes for rt"):
        assert part in text
    for absent in ("LKJ", "item", "within-subject condition"):
        assert absent not in text


def test_d_prime_and_confidence_that_follow_rt_are_no_effect_on_the_m_ratio():
    plan = timed(8, 1000)
    rt = plan["rt"].to_numpy()
    trials = answered(plan, d_prime=1.6 * rt**-0.6, distances=np.outer(rt**1.2, [0.5, 1.0]))
    fit = fit_bayes(trials, formula="~ rt", **SHORT)
    effect = row(fit.group, "effect", "rt")
    assert_near(effect, 0)
    assert effect["sd"] < 0.2
    assert row(fit.type1, "d_prime_effect", "rt")["upper"] < -0.5
    assert row(fit.scale_use, "criterion_stretch_effect", "rt")["lower"] > 0.5


def test_a_terms_prior_is_in_its_own_units(slow_is_worse):
    priors = {"rt": "normal(0.5, 0.01)", "d_prime_sd": "half_normal(0.001)"}
    fit = fit_bayes(slow_is_worse, formula="~ rt", where="subject<2", priors=priors, **SHORT)
    assert row(fit.group, "effect", "rt")["mean"] == pytest.approx(0.5, abs=0.01)
    assert row(fit.type1, "d_prime_sd", "all")["upper"] < 0.003
    drawn = fit.predictions["prior"]["effect"].sel(term="rt").to_numpy()
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.5, 0.01), abs=0.002)
    assert "for the term rt, normal(0.5, 0.01)" in methods_paragraph(fit)


def test_items_of_unequal_ease_are_found():
    plan = planned(60, 40)
    ease = np.random.default_rng(2).normal(0, 0.7, 20)
    fit = fit_bayes(answered(plan, d_prime=1.6 + ease[plan["item"]]), item_effects=True, **SHORT)
    assert_near(row(fit.type1, "d_prime_item_sd", "all"), ease.std())
    assert row(fit.type1, "c_item_sd", "all")["upper"] < 0.2
    assert_near(row(fit.group, "effect", "Intercept"), np.log(0.8))
    found = fit.draws["posterior"]["d_prime_item_effect"].mean(["chain", "draw"])
    assert np.corrcoef(found.sel(item=list(map(str, range(20)))), ease)[0, 1] > 0.8
    assert "20 items had normal deviations in log M-ratio, d′, c and" in methods_paragraph(fit)


@pytest.mark.parametrize("formula", ["~ C(strength)", "~ 0 + C(strength)"])
def test_each_strength_of_a_graded_stimulus_has_its_d_prime(formula):
    plan = planned(4, 600)
    tilt = np.array([1, 2, 10])[plan["item"] % 3]
    trials = answered(plan.assign(tilt=tilt), d_prime=0.8 * np.sqrt(tilt))
    trials["stimulus"] = trials.pop("tilt") * (2 * trials["stimulus"] - 1)
    fit = fit_bayes(trials, stimulus_split=0, d_prime_formula=formula, **SHORT)
    found = fit.type1[fit.type1["parameter"] == "d_prime_at"]
    assert found["of"].tolist() == ["strength 1", "strength 2", "strength 10"]
    for level, tilt in zip(found.to_dict("records"), [1, 2, 10], strict=True):
        assert_near(level, 0.8 * np.sqrt(tilt))
    step = row(fit.type1, "d_prime_effect", "C(strength)[T.10]")["mean"]
    assert step == pytest.approx(found["mean"].iloc[2] - found["mean"].iloc[0])
    assert_near(fit.means().iloc[0], 0.8)


def test_an_effect_on_d_prime_is_averaged_over_conditions_outside_the_formula():
    plan = planned(4, 800)
    plan["task"], plan["load"] = plan["item"] % 2, plan["item"] // 2 % 2
    trials = answered(plan, d_prime=2.2 - 1.4 * plan["load"])
    fit = fit_bayes(trials, formula="~ task", by="load", d_prime_formula="~ 1", **SHORT)
    assert_near(row(fit.type1, "d_prime_effect", "task"), 0)
    assert_near(row(fit.type1, "d_prime_effect", "Intercept"), 1.5)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"where": "subject=0"}, "of 1 subject"),
        ({"model": "mirror", "item_effects": True}, "deviations in meta-d′ and the mean log gap"),
        ({"criterion": "absolute", "sd_ratio": 0.8, "bins": 2}, "meta-c = c"),
    ],
)
def test_other_kinds_of_fit_have_a_page(options, said, tmp_path):
    fit = fit_bayes(answered(timed(3, 200)), formula="~ np.log(rt)", **options, **TINY)
    write_fit_report(fit, tmp_path / "fit.html")
    page = html.unescape((tmp_path / "fit.html").read_text("utf-8"))
    assert said in page
    assert ">nan" not in page
    assert np.isfinite(fit.predictions["log_likelihood"]["rating"]).all()


@pytest.mark.parametrize(("d_prime", "likelihood"), [("joint", "trials"), ("fixed", "counts")])
def test_a_coarse_covariate_that_would_make_tiny_tables_is_fitted_by_trial(d_prime, likelihood):
    trials = answered(planned(3, 100))
    trials["block"] = trials.groupby("subject").cumcount() // 8
    fit = fit_bayes(trials, formula="~ block", d_prime=d_prime, **TINY)
    assert fit.settings["model"]["likelihood"] == likelihood
    assert (fit.settings["data"]["n_trials"] == 300) == (likelihood == "trials")


def test_a_wild_value_is_winsorised_and_decides_nothing(slow_is_worse, fit):
    trials = slow_is_worse.assign(rt=slow_is_worse["rt"].mask(slow_is_worse.index == 0, 600))
    wild = fit_bayes(trials, formula="~ rt", **SHORT)
    assert wild.settings["data"]["n_trials"] == 4800
    assert_near(row(wild.group, "effect", "rt"), row(fit.group, "effect", "rt")["mean"])
    assert wild.diagnostics.r_hat < 1.1
    for text in (wild.settings["warnings"][-1], methods_paragraph(wild)):
        assert "rt was winsorised" in text
    assert "winsorised" not in methods_paragraph(fit)


def test_a_logarithm_spares_a_skewed_covariate():
    trials = answered(planned(3, 400).eval("frequency = exp(2 * x)"))
    fit = fit_bayes(trials, formula="~ np.log(frequency)", **TINY)
    assert fit.settings["model"]["winsorised"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"d_prime": "fixed"}, "always estimates d′"),
        ({"preset": "hmetad"}, "has no preset"),
        ({"response_specific": True}, "cannot be response-specific"),
        ({"priors": {"correlation": "lkj(1)"}}, "has no correlations"),
        ({"d_prime_formula": "~ confidence"}, "confidence is part of what the model explains"),
        ({"d_prime_formula": "~ C(stimulus)"}, "say which stimulus was shown"),
        ({"d_prime_formula": "~ contrast"}, "contrast"),
        ({"formula": "~ C(item)"}, "ask for item effects"),
        ({"formula": "~ gappy"}, "needs gappy, which expert 0 lacks"),
        ({"item_effects": True, "columns": {"item": "serial"}}, "come more than once"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, message):
    trials = answered(timed(3, 100))
    trials = trials.assign(gappy=trials["rt"].mask(trials.index == 5), serial=trials.index)
    with pytest.raises(MetasenseError, match=message):
        fit_bayes(trials, **{"formula": "~ rt"} | options)


def test_slow_errors_take_d_prime_to_zero_and_the_sampler_copes():
    trials = trials_from_counts(*simulate_counts(np.full(8, 1.5), 0.8, trials=200, seed=0))
    is_wrong = trials["stimulus"] != trials["response"]
    rt = np.random.default_rng(0).lognormal(0.35 * is_wrong, 0.4)
    found = fit_bayes(trials.assign(rt=rt), formula="~ rt", chains=2, warmup=150, draws=100)
    assert found.diagnostics.divergences <= 2
    assert found.type1.set_index(["parameter", "of"]).loc[("d_prime_effect", "rt"), "upper"] < 0
