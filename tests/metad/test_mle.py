import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from sklearn.metrics import mutual_info_score, roc_auc_score

from metasense.errors import MetasenseError
from metasense.metad import fit_counts, fit_mirror_counts, simulate_counts, trials_from_counts

BIASED = [20, 7, 11, 6, 4, 1, 1, 0], [0, 3, 8, 11, 9, 9, 6, 4]
TWO_RATINGS = [208, 674, 236, 10], [36, 339, 638, 351]


def plain_fit(s1, s2, start, responses=(0, 1)):
    """The textbook likelihood under the relative criterion, left to a general optimiser."""
    counts = np.array([s1, s2], dtype=float)
    n = counts.shape[1] // 2
    false_alarms, hits = norm.ppf(counts[:, n:].sum(axis=1) / counts.sum(axis=1))

    def loss(point):
        m, gaps = point[0], np.exp(point[1:]).reshape(2, -1).cumsum(axis=1)
        meta_c = -(hits + false_alarms) / 2 * m / (hits - false_alarms)
        edges = meta_c + np.array([-np.inf, *-gaps[0, ::-1], 0, *gaps[1], np.inf])
        areas = np.diff(norm.cdf(edges - [[-m / 2], [m / 2]])).reshape(2, 2, n)
        terms = counts.reshape(2, 2, n) * np.log(areas / areas.sum(axis=2, keepdims=True) + 1e-300)
        return -terms[:, responses].sum()

    best = minimize(loss, [start, *[-1] * (2 * n - 2)], bounds=[(-8, 3)] * (2 * n - 1), tol=1e-14)
    return best.x[0], -best.fun


@pytest.mark.parametrize("criterion", ["relative", "absolute"])
def test_the_reference_tables(reference, criterion):
    tables = reference("metad_tables")["tables"]
    assert len(tables) == 18
    for table in tables:
        fit = fit_counts(
            table["nR_S1"], table["nR_S2"], padding=table["padding"], criterion=criterion
        )
        expected = table[criterion] | {"d_prime": table["d_prime"], "c": table["c"]}
        found = {name: getattr(fit, name) for name in expected}
        assert found == pytest.approx(expected, abs=1e-4), table["name"]


def test_a_table_with_no_d_prime_is_flagged_and_does_not_stop_the_rest():
    flat = [0, 0, 0, 0, 3, 2, 0, 1], [0, 0, 0, 0, 0, 0, 0, 6]
    fit = fit_counts(*np.stack([flat, BIASED], axis=1))
    assert np.isnan(fit.m_ratio[0])
    assert "d_prime_near_zero" in fit.flags[0]
    assert (fit.meta_d[1], fit.flags[1]) == (pytest.approx(1.7490, abs=1e-4), ())
    assert np.isnan(fit_counts([0, 0, 5, 1], [0, 0, 0, 6], criterion="absolute").m_ratio)


def test_each_response_gets_its_own_meta_d():
    fit = fit_counts(*TWO_RATINGS, response_specific=True, padding=0)
    assert fit.m_ratio == pytest.approx([0.59, 1.41], abs=0.05)
    plain = [plain_fit(*TWO_RATINGS, 1, [response])[0] for response in (0, 1)]
    assert fit.meta_d == pytest.approx(plain, abs=1e-3)
    # With two ratings, each response's model is saturated.
    np.testing.assert_allclose(fit.expected, fit.observed, atol=1e-3)


@pytest.mark.parametrize("criterion", ["relative", "absolute"])
@pytest.mark.parametrize("sd_ratio", [0.6, 1, 1.5])
def test_the_fit_recovers_what_the_simulator_was_given(criterion, sd_ratio):
    options = {"criterion": criterion, "sd_ratio": sd_ratio}
    fit = fit_counts(*simulate_counts(1.8, 0.7, c=0.4, trials=10**8, seed=0, **options), **options)
    assert (fit.d_prime, fit.c, fit.m_ratio) == pytest.approx((1.8, 0.4, 0.7), abs=0.002)


def test_an_ideal_observer_with_unequal_variances_has_m_ratio_one():
    edges = [-np.inf, -0.6, 0.2, 0.9, 1.5, 2.4, np.inf]
    s1, s2 = (1e4 * np.diff(norm.cdf(edges, mean, sd)) for mean, sd in ((0, 1), (1.6, 1 / 0.7)))
    fit = fit_counts(s1, s2, padding=0, sd_ratio=0.7)
    assert fit.m_ratio == pytest.approx(1, abs=1e-5)
    assert fit.d_prime == pytest.approx(1.6 / np.sqrt((1 + 0.7**-2) / 2))
    assert abs(fit_counts(s1, s2, padding=0).m_ratio - 1) > 0.01


def test_standard_errors_match_the_spread_of_estimates():
    fit = fit_counts(*simulate_counts(np.full(4000, 1.5), 0.8, trials=1000, seed=0))
    assert fit.meta_d_se.mean() == pytest.approx(fit.meta_d.std(), rel=0.05)


def test_the_mirror_model_is_the_two_choice_model_on_halved_counts():
    right, wrong = np.array([12, 18, 22, 24]), np.array([13, 7, 3, 1])
    halved = np.concatenate([right[::-1], wrong]) / 2
    mirror, twin = fit_mirror_counts(right, wrong), fit_counts(halved, halved[::-1], padding=1 / 16)
    assert (mirror.meta_d, mirror.meta_d_se) == pytest.approx((twin.meta_d, twin.meta_d_se))
    assert np.isnan(mirror.m_ratio)


def test_without_padding_an_unused_rating_changes_nothing():
    gapped = (np.insert(counts, [1, 6], 0) for counts in BIASED)
    fit, twin = fit_counts(*gapped, padding=0), fit_counts(*BIASED, padding=0)
    assert (fit.meta_d, fit.log_likelihood) == pytest.approx((twin.meta_d, twin.log_likelihood))
    assert ((fit.expected.sum(axis=1) == 0) == (fit.observed.sum(axis=1) == 0)).all()


def test_the_higher_of_two_peaks_is_found():
    table = [1, 1, 1, 6, 21, 16, 3, 1], [0, 3, 2, 0, 18, 22, 5, 0]
    assert fit_counts(*table).meta_d == pytest.approx(-0.8, abs=0.01)


def test_auroc_and_meta_i_agree_with_scikit_learn():
    trials, fit = trials_from_counts(*BIASED), fit_counts(*BIASED)
    pair = trials["stimulus"] == trials["response"], trials["confidence"]
    assert fit.auroc == pytest.approx(roc_auc_score(*pair))
    assert fit.meta_i == pytest.approx(mutual_info_score(*pair) / np.log(2))


@pytest.mark.parametrize(
    ("s1", "s2", "flag"),
    [
        ([40, 0, 0, 10], [10, 0, 0, 40], "all_tied"),
        ([30, 10, 0, 5], [0, 0, 0, 0], "one_stimulus"),
        ([0, 0, 0, 0], [0, 0, 0, 0], "few_trials"),
        ([30, 10, 0, 0], [1, 5, 10, 30], "d_prime_infinite"),
        ([4000, 0, 1000, 0], [0, 1000, 0, 4000], "at_bound"),
    ],
)
def test_a_flag_stands_in_place_of_nonsense(s1, s2, flag):
    fit = fit_counts(s1, s2, padding=0)
    assert flag in fit.flags
    assert np.isnan([fit.meta_d, fit.m_ratio]).all()


@pytest.fixture(scope="module")
def rough_tables():
    rng, n = np.random.default_rng(0), 100_000
    return simulate_counts(
        rng.uniform(-0.5, 4, n),
        rng.uniform(-0.5, 2, n),
        c=rng.normal(0, 0.8, n),
        trials=rng.choice([4, 20, 50, 100, 400, 5000], n),
        distances=rng.gamma(2, 0.25, (n, 3)).cumsum(axis=1),
        seed=rng,
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"criterion": "absolute", "padding": 0}])
def test_no_failure_goes_unflagged_in_100_000_sparse_and_biased_tables(rough_tables, options):
    fit = fit_counts(*rough_tables, **options)
    unflagged = np.array([not flags for flags in fit.flags])
    assert unflagged.mean() > 0.25
    for values in (fit.meta_d, fit.meta_d_se, fit.m_ratio, fit.log_likelihood):
        assert np.isfinite(values[unflagged]).all()
    assert sum("not_converged" in flags for flags in fit.flags) < 100


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_general_optimiser_finds_no_higher_likelihood(rough_tables):
    s1, s2 = (counts[:30] for counts in rough_tables)
    fit = fit_counts(s1, s2)
    fitted = np.flatnonzero(np.isfinite(fit.meta_d))
    plain = np.array([plain_fit(s1[row] + 1 / 8, s2[row] + 1 / 8, 0.5)[1] for row in fitted])
    ahead = fit.log_likelihood[fitted] - plain
    assert np.nanmin(ahead) > -1e-6
    assert np.nanmedian(ahead) < 1e-6


def test_a_stack_keeps_its_shape():
    s1, s2 = simulate_counts(np.full((2, 3), 1.5), seed=0)
    fit = fit_counts(s1, s2)
    assert fit.meta_d.shape == fit.flags.shape == (2, 3)
    assert fit.meta_d[1, 2] == pytest.approx(fit_counts(s1[1, 2], s2[1, 2]).meta_d, abs=1e-12)
    assert fit_counts(s1[0, :0], s2[0, :0]).meta_d.shape == (0,)


@pytest.mark.parametrize(
    ("s1", "options", "message"),
    [
        ([1, 2, 3], {}, r"shapes \(3,\) and \(4,\)"),
        ([1, -2, 3, 4], {}, r"nR_S1\[1\] is -2.0"),
        ([1, "x", 3, 4], {}, "must hold numbers"),
        ([1, 2, 3, 4], {"criterion": "rel"}, "criterion must be relative or absolute"),
        ([1, 2, 3, 4], {"padding": -1}, "padding must be from 0"),
        ([1, 2, 3, 4], {"sd_ratio": 0}, "sd_ratio must be from 0.2"),
    ],
)
def test_bad_input_is_named(s1, options, message):
    with pytest.raises(MetasenseError, match=message):
        fit_counts(s1, [1, 2, 3, 4], **options)
