"""How often the report's findings are false, how often its intervals cover, and its power.

Each answer has evidence from N(meta-d′ / 2, 1), part of which belongs to the item, and is right
where that is above 0. An aware expert states the chance that its evidence implies. A noisy one
states that of other, unrelated evidence: it knows nothing, and is calibrated on average.
"""

import argparse
import logging
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from scipy.stats import binomtest
from tqdm import tqdm

from metasense.report.analysis import analyse
from metasense.stats.auroc import auroc
from metasense.trials.reading import read_trials

LAYOUTS = ("plain", "repeated", "passes", "sorted", "tied")
EFFECTS = ("accuracy", "knows", "overconfident", "drift")
META_D = 1.5  # which gives an accuracy of 77%
N_ITEMS = 400
N_REPEATED_ITEMS, REPEATS = 60, 10
# Shares of the evidence's variance: the item's, one expert's on that item, and one trial's.
VARIANCES = (0.4, 0.4, 0.2)
TIED_FROM = 0.3  # five in six answers have more evidence than this, and get the same confidence
# The effects, which only the first expert has.
BETTER_META_D = 2.2  # 86% right
EXCESS = 0.08
LATE_META_D = 0.6  # 62% right


def simulate(layout, n_experts, seed, *, aware, effect=None):
    """Experts that are alike and steady, but for the `effect`."""
    rng = np.random.default_rng(seed)
    n_items, repeats = N_ITEMS, 1
    if layout in ("repeated", "passes"):
        n_items, repeats = N_REPEATED_ITEMS, REPEATS
    shape = n_items, repeats, n_experts
    item, repeat, expert = np.indices(shape)
    time = repeat * n_items + item if layout == "passes" else item * repeats + repeat
    is_first = expert == 0

    meta_d = np.full(shape, META_D)
    if effect == "accuracy":
        meta_d[is_first] = BETTER_META_D
    elif effect == "drift":
        meta_d[is_first & (time >= n_items * repeats / 2)] = LATE_META_D
    evidence = meta_d / 2 + _noise(rng, shape)
    unrelated = meta_d / 2 + _noise(rng, shape)
    knows = aware | (is_first & (effect == "knows"))
    strength = np.abs(np.where(knows, evidence, unrelated))
    confidence = expit(meta_d * strength)
    if layout == "tied":
        confidence[strength > TIED_FROM] = _accuracy_of_tied()
    if effect == "overconfident":
        confidence[is_first] += EXCESS * (1 - confidence[is_first]) / (1 - ndtr(META_D / 2))

    columns = {"item": item, "expert": expert, "confidence": confidence, "correct": evidence > 0}
    trials = pd.DataFrame({name: values.ravel() for name, values in columns.items()})
    trials["expert"] = "e" + trials["expert"].astype(str)
    if layout == "sorted":
        return trials.sort_values(["expert", "correct"], kind="stable")
    return trials.iloc[np.argsort(time.ravel(), kind="stable")]


def _noise(rng, shape):
    n_items, _, n_experts = shape
    shapes = (n_items, 1, 1), (n_items, 1, n_experts), shape
    return sum(rng.normal(0, v**0.5, size) for v, size in zip(VARIANCES, shapes, strict=True))


def _accuracy_of_tied():
    right, wrong = ndtr(META_D / 2 - TIED_FROM), ndtr(-META_D / 2 - TIED_FROM)
    return right / (right + wrong)


@cache
def true_values(layout, aware):
    values = {"accuracy": ndtr(META_D / 2), "auroc": 0.5, "meta_d": 0.0, "confidence_gap": 0.0}
    if aware:
        evidence = np.random.default_rng(0).normal(META_D / 2, size=2_000_000)
        strength = np.abs(evidence).clip(max=TIED_FROM if layout == "tied" else None)
        values |= {"auroc": auroc(strength, evidence > 0), "meta_d": META_D}
    return values


def false_findings(findings, *, aware):
    """Which findings claim something. Aware experts do know, and do gain from selection."""
    accurate, knows, overconfident, drift, gain, *decision = findings
    claims = {
        "accuracy": "not clearly" not in accurate["answer"],
        "knows": _is_verdict(knows) and not (aware and "not clearly" in knows["answer"]),
        "overconfident": _is_verdict(overconfident) or "Underconfident" in overconfident["detail"],
        "drift": _is_verdict(drift),
    }
    if not aware:
        claims["gain"] = _is_verdict(gain)
    for finding in decision:
        names_one = finding["answer"].startswith("Use ")
        advises = _is_verdict(finding) or "accept its answer" in finding["detail"]
        claims["decision"] = names_one if aware else advises
    return claims


def _is_verdict(finding):
    denials = ("It cannot be told", "None", "No ", "The data support no choice")
    return not finding["answer"].startswith(denials)


def covered(analysis, truth):
    """The share of the experts whose interval holds the true value, for each measure."""
    estimates = pd.DataFrame(
        {name: getattr(expert.fit if name == "meta_d" else expert, name) for name in truth}
        for expert in analysis.experts
    )
    return {
        name: np.mean([estimate.lower <= value <= estimate.upper for estimate in estimates[name]])
        for name, value in truth.items()
    }


def null_rates(layout, n_experts, seeds, *, aware, rated=True):
    """A row for each file: which findings were false, and what share of intervals covered."""
    rows = []
    for seed in seeds:
        trials = simulate(layout, n_experts, seed, aware=aware)
        analysis = analyse(read_trials(trials if rated else trials.drop(columns="confidence")))
        claims = false_findings(analysis.as_dict()["findings"], aware=aware)
        truth = true_values(layout, aware)
        coverage = covered(analysis, truth if rated else {"accuracy": truth["accuracy"]})
        rows.append(claims | {f"covers {name}": share for name, share in coverage.items()})
    return pd.DataFrame(rows, dtype=float)


def is_found(findings, effect):
    """Whether the finding names the expert that has the effect, and no other."""
    return findings[EFFECTS.index(effect)]["answer"] in ("e0.", "Yes: e0.")


def power(layout, n_experts, seeds, effect):
    files = (simulate(layout, n_experts, seed, aware=False, effect=effect) for seed in seeds)
    reports = (analyse(read_trials(trials)).as_dict() for trials in files)
    return np.mean([is_found(report["findings"], effect) for report in reports])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=200, help="of each kind; a quarter for power")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--no-confidence", action="store_true", help="drop it, and skip the power")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    nulls = {}
    rated = not arguments.no_confidence
    kinds = product(arguments.layouts, (2, 12), (False, True) if rated else (False,))
    for layout, n_experts, aware in tqdm(list(kinds)):
        seeds = [(LAYOUTS.index(layout), n_experts, aware, n) for n in range(arguments.files)]
        kind = layout, n_experts, "aware" if aware else "noisy"
        nulls[kind] = null_rates(layout, n_experts, seeds, aware=aware, rated=rated)
    files = pd.concat(nulls)
    print("Percent of null files with a false finding, and of intervals that cover:")
    print((100 * files.groupby(level=[0, 1, 2], sort=False).mean()).round(1).to_string(na_rep=""))
    print("\nOver all null files, with 95% intervals:")
    for name, claims in files.loc[:, ~files.columns.str.startswith("covers")].items():
        lower, upper = binomtest(int(claims.sum()), int(claims.count())).proportion_ci()
        print(f"  {name}: {claims.mean():.1%} [{lower:.1%}, {upper:.1%}]")
    if not rated:
        return

    seeds = range(arguments.files // 4)
    found = {
        (layout, n_experts): {effect: power(layout, n_experts, seeds, effect) for effect in EFFECTS}
        for layout, n_experts in tqdm(list(product(("plain", "repeated"), (2, 12))))
    }
    print("\nPercent of files with a real effect in which it is found:")
    print((100 * pd.DataFrame(found).T).round().to_string())


if __name__ == "__main__":
    main()
