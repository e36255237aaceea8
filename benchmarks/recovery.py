"""Whether the group model finds the truth in simulated groups, with d′ joint and with d′ fixed."""

import argparse
import logging

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from tqdm import tqdm

from metasense.metad import fit_bayes, fit_trials, simulate_counts, trials_from_counts

SUBJECTS = 20
TRIALS = 200


def simulate_group(seed):
    """Each group has its own means and spread, and each subject their own criteria."""
    rng = np.random.default_rng(seed)
    mean, sd = rng.uniform(-0.5, 0.1), rng.uniform(0.1, 0.4)
    m_ratio = np.exp(rng.normal(mean, sd, SUBJECTS))
    counts = simulate_counts(
        rng.normal(rng.uniform(1, 2), 0.25, SUBJECTS),
        m_ratio,
        c=rng.normal(0, 0.25, SUBJECTS),
        trials=TRIALS,
        distances=rng.lognormal(np.log(0.5), 0.3, (SUBJECTS, 3)).cumsum(axis=1),
        seed=rng,
    )
    return trials_from_counts(*counts), mean, m_ratio


def recover(seed):
    trials, mean, m_ratio = simulate_group(seed)
    for d_prime in ("joint", "fixed"):
        fit = fit_bayes(trials, d_prime=d_prime, chains=2, warmup=250, draws=400, seed=seed)
        effect, rows = fit.group.iloc[0], fit.estimates
        covered = (rows["m_ratio_lower"] <= m_ratio) & (m_ratio <= rows["m_ratio_upper"])
        yield {
            "method": f"d′ {d_prime}",
            "error": effect["mean"] - mean,
            "covered": effect["lower"] <= mean <= effect["upper"],
            "subjects_covered": covered[rows["m_ratio"].notna()].mean(),
            "divergences": fit.diagnostics.divergences,
        }
    logs = np.log(fit_trials(trials).query("m_ratio > 0")["m_ratio"])
    covered = abs(logs.mean() - mean) <= 1.729 * logs.sem()  # Student's t, 19 degrees of freedom
    yield {"method": "mean of log ML fits", "error": logs.mean() - mean, "covered": covered}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.getLogger("metasense").setLevel(logging.ERROR)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.groups)
    results = pd.DataFrame(row for seed in tqdm(seeds, mininterval=10) for row in recover(seed))
    for method, rows in results.groupby("method", sort=False):
        error, coverage = rows["error"], binomtest(int(rows["covered"].sum()), len(rows))
        low, high = coverage.proportion_ci()
        print(
            f"{method}: bias {error.mean():+.3f} ± {1.96 * error.sem():.3f}, "
            f"RMSE {(error**2).mean() ** 0.5:.3f}, "
            f"90% intervals cover the mean in {coverage.statistic:.1%} [{low:.1%}, {high:.1%}]"
        )
        if rows["divergences"].notna().any():
            print(
                f"  and subjects in {rows['subjects_covered'].mean():.1%}; "
                f"{(rows['divergences'] > 0).sum()} fits diverged"
            )


if __name__ == "__main__":
    main()
