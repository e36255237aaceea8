"""Batched maximum likelihood beside metadpy, and its time and memory up to a million tables."""

import resource
import time
import warnings

import numpy as np
from metadpy.mle import fit_metad

from metasense.metad import fit_counts, simulate_counts

ROUNDS = 5
PEER_TABLES = 12  # in each round


def tables(n):
    rng = np.random.default_rng(0)
    d_prime, m_ratio, c = rng.uniform(0.5, 2.5, n), rng.uniform(0.4, 1.3, n), rng.normal(0, 0.3, n)
    return simulate_counts(d_prime, m_ratio, c=c, trials=200, seed=rng)


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def peer_meta_d(s1, s2):
    try:
        with warnings.catch_warnings(action="ignore"):
            return fit_metad(s1 + 1 / 8, s2 + 1 / 8, nRatings=4, nCriteria=7)["meta_d"]
    except ZeroDivisionError:
        return np.nan


def main():
    s1, s2 = tables(10_000)
    peer_meta_d(s1[-1], s2[-1])  # its first call compiles
    ours, theirs, gaps = [], [], []
    for rows in np.arange(ROUNDS * PEER_TABLES).reshape(ROUNDS, -1):
        seconds, fit = timed(fit_counts, s1, s2)
        peer_seconds, found = np.transpose([timed(peer_meta_d, s1[row], s2[row]) for row in rows])
        ours.append(seconds / len(s1))
        theirs.append(peer_seconds[np.isfinite(found)].mean())
        gaps += list(np.abs(found - fit.meta_d[rows]))
    low, middle, high = np.quantile(np.divide(theirs, ours), [0, 0.5, 1])
    print(
        f"{np.median(ours) * 1e6:.1f} µs a table against metadpy's {np.median(theirs) * 1e3:.0f} "
        f"ms: {middle:.0f} times as fast ({low:.0f} to {high:.0f}). metadpy crashed on "
        f"{np.isnan(gaps).sum()} of {len(gaps)}, and else differs by {np.nanmax(gaps):.0e} at most."
    )
    for n in (100_000, 1_000_000):
        seconds = timed(fit_counts, *tables(n))[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{n:,} tables: {seconds / n * 1e6:.1f} µs each, peak memory {peak:.2f} GB")


if __name__ == "__main__":
    main()
