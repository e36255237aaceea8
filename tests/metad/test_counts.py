import numpy as np
import pytest

from metasense.metad.counts import mirror_counts, quantile_ratings


def test_continuous_confidence_falls_into_equal_bins():
    score = np.random.default_rng(0).normal(size=100)
    assert quantile_ratings(score, 4)[score.argsort()].tolist() == np.repeat(range(4), 25).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_ties_are_never_split_and_every_trial_is_counted(seed):
    rng = np.random.default_rng(seed)
    score, correct = rng.geometric(0.6, 50).astype(float), rng.random(50) < 0.7
    ratings = quantile_ratings(score, 4)
    assert len(set(zip(score, ratings, strict=True))) == len(set(score))
    counts = mirror_counts(score, correct, 4)
    assert counts.sum(axis=1).tolist() == [correct.sum(), (~correct).sum()]
    assert counts.sum(axis=0).min() > 0
