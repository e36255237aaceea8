"""The error and the coverage of the monitor's estimates of accuracy, beside simpler methods.

Needs predictions/ in METASENSE_DATA_DIR. The truth is the share of right answers in each window of
250 items after the first 1,000, which are the reference.
"""

import numpy as np
import pandas as pd
from monitor import CIFAR, DRIFT, changed, in_order
from scipy.stats import rankdata, sem, t
from sklearn.isotonic import IsotonicRegression

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings

REFERENCE, WINDOW, SHARE, DRAWS = 1000, 250, 0.05, 10
ENDS = np.arange(REFERENCE + WINDOW, len(DRIFT) + 1, WINDOW)
# The further cases update once a window, which takes a fifth of the time.
ONCE_A_WINDOW = AnalysisSettings(update_every=WINDOW)


def random_labels(stream, share, seed, reference=REFERENCE):
    """Which answers have a label. `share` may differ by answer."""
    draws = np.random.default_rng(seed).random((len(stream), 1))
    return (stream.position[:, None] < reference) | (draws < share)


def estimated(stream, labelled, settings=ONCE_A_WINDOW):
    """A row for each window and expert, with the truth."""
    seen = changed(stream, correct=np.where(labelled, stream.correct, np.nan))
    rows = pd.DataFrame(Analysis().add_traffic(seen, settings).estimates)
    rows = rows[rows["after_items"].isin(ENDS)].astype(
        {"estimate": float, "lower": float, "upper": float}
    )
    truth = [
        np.nanmean(stream.outcomes_of(expert)[end - WINDOW : end])
        for expert, end in zip(rows["expert"], rows["after_items"], strict=True)
    ]
    return rows.assign(truth=truth, error=(rows["estimate"] - truth).abs())


def summary(runs):
    rows = pd.concat(runs)
    given = rows.dropna(subset="estimate")
    return {
        "estimates": len(rows),
        "given": 100 * len(given) / len(rows),
        "error": 100 * given["error"].mean(),
        "bias": 100 * (given["estimate"] - given["truth"]).mean(),
        "coverage": 100 * given["truth"].between(given["lower"], given["upper"]).mean(),
        "width": 100 * (given["upper"] - given["lower"]).mean(),
    }


def window_means(values):
    return np.array([np.nanmean(values[end - WINDOW : end], axis=0) for end in ENDS])


def cbpe():
    """NannyML's method: the mean of each expert's own confidence, calibrated isotonically."""
    columns = [
        IsotonicRegression(out_of_bounds="clip")
        .fit(confidence[:REFERENCE], correct[:REFERENCE])
        .predict(confidence)
        for confidence, correct in zip(DRIFT.confidence.T, DRIFT.correct.T, strict=True)
    ]
    return window_means(np.column_stack(columns))


def smoothed_labels(labelled, weight):
    """An exponential average of the windows' labelled means, from the reference's accuracy."""
    level, levels = DRIFT.correct[:REFERENCE].mean(axis=0), []
    for mean in window_means(np.where(labelled, DRIFT.correct, np.nan)):
        level = level + weight * (mean - level)
        levels.append(level)
    return np.array(levels)


def with_interval(by_window):
    half = t.ppf(0.975, len(by_window) - 1) * sem(by_window)
    return f"{100 * by_window.mean():.1f} ± {100 * half:.1f}"


def beside_baselines():
    """At the default settings. Intervals are over the windows."""
    draws = [random_labels(DRIFT, SHARE, seed) for seed in range(DRAWS)]
    ours = {
        "no labels": [estimated(DRIFT, random_labels(DRIFT, 0, 0), AnalysisSettings())],
        "5%": [estimated(DRIFT, labelled, AnalysisSettings()) for labelled in draws],
    }
    truth = window_means(DRIFT.correct)

    def errors_of(estimates):
        return np.mean([abs(estimate - truth).mean(axis=1) for estimate in estimates], axis=0)

    smoothed = {
        weight: errors_of(smoothed_labels(labelled, weight) for labelled in draws)
        for weight in np.arange(1, 11) / 10
    }
    best = min(smoothed, key=lambda weight: smoothed[weight].mean())
    errors = {
        "no change": errors_of([DRIFT.correct[:REFERENCE].mean(axis=0)]),
        "CBPE": errors_of([cbpe()]),
        "5% alone": smoothed[1.0],
        "5% smoothed": smoothed[best],
    }
    for name, runs in ours.items():
        errors[name] = pd.concat(runs).groupby("after_items")["error"].mean().to_numpy()
    print(pd.Series({name: with_interval(e) for name, e in errors.items()}).to_markdown())
    print(f"The best weight in hindsight is {best}.")
    print("CBPE less ours:", with_interval(errors["CBPE"] - errors["no labels"]))
    print("Smoothed less ours:", with_interval(errors["5% smoothed"] - errors["5%"]))
    print("Ours by draw:", np.sort([100 * run["error"].mean() for run in ours["5%"]]).round(1))
    for name, runs in ours.items():
        yield name, runs
        yield f"{name}, TruthfulQA alone", [run[run["after_items"] > 3000] for run in runs]


def of_experts(stream, columns):
    arrays = {
        name: getattr(stream, name)[:, columns]
        for name in ("confidence", "prediction", "correct", "answered")
    }
    return changed(stream, experts=tuple(stream.experts[k] for k in columns), **arrays)


def as_cascade(stream):
    """After the reference, each expert answers only where those before it were unsure."""
    unsure = rankdata(stream.confidence, axis=0) < len(stream) / 2
    asked = np.column_stack([np.ones(len(stream), bool), unsure[:, :-1].cumprod(axis=1) == 1])
    asked[:REFERENCE] = True
    hidden = {n: np.where(asked, getattr(stream, n), np.nan) for n in ("confidence", "correct")}
    return changed(stream, answered=asked * 1.0, **hidden)


def with_confident_errors(stream, seed):
    """From item 2,000, three in ten right answers become wrong, and nothing else changes."""
    spoilt = np.random.default_rng([seed, 1]).random(stream.correct.shape) < 0.3
    spoilt[:2000] = False
    return changed(stream, correct=np.where(spoilt, 0, stream.correct))


def other_streams():
    trios = [of_experts(DRIFT, [k, k + 4, k + 8]) for k in range(4)]
    rngs = [np.random.default_rng(seed) for seed in range(4)]
    steady = [in_order(DRIFT, rng.permutation(len(DRIFT))) for rng in rngs]
    gradual = [
        in_order(DRIFT, np.argsort(DRIFT.position + rng.normal(0, 500, len(DRIFT)))) for rng in rngs
    ]
    # The animals that are hardest to tell apart, cats and dogs, take over at item 2,000.
    hard = 2000 + np.flatnonzero(np.isin(CIFAR.prediction[2000:], [3, 5]).any(axis=1))
    ratings = np.ceil(5 * rankdata(DRIFT.confidence, axis=0) / len(DRIFT))
    cases = {
        "steady": steady,
        "gradual drift": gradual,
        "confident errors": [with_confident_errors(s, seed) for seed, s in enumerate(steady)],
        "CIFAR-10": [in_order(CIFAR, np.append(np.arange(2000), hard)[: len(DRIFT)])],
        "one expert": [of_experts(DRIFT, [k]) for k in range(12)],
        "cascades of three": [as_cascade(trio) for trio in trios],
        "ratings": [changed(DRIFT, confidence=ratings)] * 2,
        "no confidence": [changed(DRIFT, confidence=DRIFT.confidence * np.nan)] * 4,
    }
    for name, streams in cases.items():
        for share in (0, SHARE):
            runs = [estimated(s, random_labels(s, share, seed)) for seed, s in enumerate(streams)]
            yield f"{name}, {share:.0%}", runs
    for size in (0, 100, 250):
        for share in (0, SHARE):
            runs = [estimated(DRIFT, random_labels(DRIFT, share, seed, size)) for seed in range(3)]
            yield f"a reference of {size}, {share:.0%}", runs
    yield from selective_labels(trios)


def selective_labels(trios):
    runs = {}
    for seed, trio in enumerate(trios):
        ranks = rankdata(trio.confidence, axis=0) / len(trio)
        selected = (ranks + trio.correct[:REFERENCE].mean(axis=0)).argmax(axis=1)
        trio = changed(trio, selected=selected * 1.0)
        shares = {
            "labels on the chosen answer alone": selected[:, None] == np.arange(3),
            "labels on unsure answers alone": 0.2 * (ranks < 0.25),
            "errors labelled three times as often": np.where(trio.correct == 1, 0.03, 0.09),
            "labels on errors alone": 0.2 * (trio.correct == 0),
        }
        for name, share in shares.items():
            runs.setdefault(name, []).append(estimated(trio, random_labels(trio, share, seed)))
    return runs.items()


def main():
    rows = {name: summary(runs) for name, runs in (*beside_baselines(), *other_streams())}
    print(pd.DataFrame(rows).T.to_markdown(floatfmt=".1f"))


if __name__ == "__main__":
    main()
