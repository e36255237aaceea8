"""How often `calibration --max-error` breaks its bound, and what it answers, beside MAPIE.

Each real expert's answers are a population. Samples are drawn from it with replacement, so the
true error and coverage of any threshold are known. Give a folder of trial tables.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from mapie.risk_control import BinaryClassificationController

from metasense.calibration.error_control import FAILURE_CHANCE, safe_threshold
from metasense.stats.estimates import mean_estimate
from metasense.trials import read_trials

MAX_ERROR, SAMPLES_OF_AN_EXPERT = 0.1, 3
FILES = ("llm_arc", "llm_mmlu", "llm_hellaswag", "cifar10_classifiers")


def ours(confidence, correct):
    return safe_threshold(confidence, correct, MAX_ERROR, lowest=0.0)


def mapie(method):
    def threshold(confidence, correct):
        controller = BinaryClassificationController(
            lambda x: np.column_stack([1 - x[:, 0], x[:, 0]]),
            "precision",
            1 - MAX_ERROR,
            confidence_level=1 - FAILURE_CHANCE,
            fwer_method=method,
        )
        rows, outcomes = confidence[:, None], correct.astype(int)
        if method == "split_fixed_sequence":
            n_apart = len(rows) // 5
            controller.learn_fixed_sequence_order(rows[:n_apart], outcomes[:n_apart])
            rows, outcomes = rows[n_apart:], outcomes[n_apart:]
        with warnings.catch_warnings(action="ignore"):
            controller.calibrate(rows, outcomes)
        return min(np.ravel(controller.valid_predict_params), default=np.nan)

    return threshold


def no_bound(confidence, correct):
    """The lowest threshold whose error in the sample meets the target."""
    levels = np.unique(np.quantile(confidence, np.linspace(0, 0.98, 50)))
    met = [level for level in levels if 1 - correct[confidence >= level].mean() <= MAX_ERROR]
    return min(met, default=np.nan)


METHODS = {
    "ours": ours,
    "MAPIE, Holm (its default)": mapie("bonferroni_holm"),
    "MAPIE, split fixed sequence": mapie("split_fixed_sequence"),
    "sample error alone": no_bound,
}


def main(folder):
    rng, rows = np.random.default_rng(0), []
    groups = [g for name in FILES for g in read_trials(Path(folder, f"{name}.parquet")).groups()]
    for number, group in enumerate(groups):
        for size in np.repeat([300, 2000], SAMPLES_OF_AN_EXPERT):
            drawn = rng.integers(len(group.correct), size=size)
            for name, method in METHODS.items():
                answered = group.confidence >= method(group.confidence[drawn], group.correct[drawn])
                is_broken = answered.any() and 1 - group.correct[answered].mean() > MAX_ERROR
                rows.append((size, name, number, bool(is_broken), answered.mean()))
    table = pd.DataFrame(rows, columns=["size", "method", "expert", "broken", "coverage"])
    print(f"{len(groups)} experts")
    for (size, name), own in table.groupby(["size", "method"], sort=False):
        of_ours = table.query("size == @size and method == 'ours'")["coverage"].to_numpy()
        experts = own["expert"].to_numpy()
        broken = mean_estimate(own["broken"].to_numpy())
        gap = mean_estimate(own["coverage"].to_numpy() - of_ours, experts)
        print(
            f"{size:5} {name:28} broken {broken.value:.1%} [{broken.lower:.1%}, {broken.upper:.1%}]"
            f"  coverage {own['coverage'].mean():.1%}"
            f"  beside ours {100 * gap.value:+.1f} [{100 * gap.lower:+.1f}, {100 * gap.upper:+.1f}]"
        )


if __name__ == "__main__":
    main(sys.argv[1])
