"""Which figure picks the better first stage of a cascade, among models of similar accuracy?

Each task's items are split in two. Of every two models within 4 points of each other on the first
half, a figure picks one from that half alone. The cascade passes that model's least sure answers
to gpt-4-turbo. Regret is its held-out accuracy below that of the better of the two, in points, as
a mean over passing on 10% to 90% of the items and then over the pairs.

Intervals are from resampling the items, with a new split each time. The models stay the same.
"""

import itertools
import os
from pathlib import Path

import numpy as np
import pandas as pd

from metasense.metad import fit_trials
from metasense.report.markdown import with_interval
from metasense.stats.auroc import auroc
from metasense.stats.bootstrap import percentile_interval

TASKS = ("arc", "hellaswag", "mmlu", "truthfulqa")
SECOND_STAGE = "gpt-4-turbo"
CLOSE = 0.04
PASSED_ON = np.linspace(0.1, 0.9, 9)
RESAMPLES = 200


def read_task(task):
    path = Path(os.environ["METASENSE_DATA_DIR"], f"predictions/llm_{task}.parquet")
    wide = pd.read_parquet(path).pivot(index="item", columns="model")
    correct = wide["correct"].astype(bool)
    second = correct.pop(SECOND_STAGE)
    return (
        wide["confidence"][correct.columns].to_numpy(float),
        correct.to_numpy(),
        second.to_numpy(),
    )


def cascade_accuracy(confidence, correct, second):
    order = np.argsort(confidence, kind="stable")
    gains = np.cumsum(second[order].astype(float) - correct[order]) / len(order)
    return correct.mean() + gains[(PASSED_ON * len(order)).astype(int)].mean()


def meta_d(confidence, correct):
    n_items, n_models = correct.shape
    columns = {
        "expert": np.tile(np.arange(n_models), n_items),
        "confidence": confidence.ravel(),
        "correct": correct.ravel(),
    }
    fits = fit_trials(pd.DataFrame(columns))
    return fits.set_index(fits["expert"].astype(int))["meta_d"].sort_index().to_numpy()


def regrets(task, rng):
    """A row for each close pair, in one resample. An item's copies stay in one half."""
    confidence, correct, second = task
    drawn = rng.integers(len(second), size=len(second))
    in_first = (rng.random(len(second)) < 0.5)[drawn]
    train, test = drawn[in_first], drawn[~in_first]
    models = range(correct.shape[1])

    def cascades(items):
        return np.array(
            [
                cascade_accuracy(confidence[items, k], correct[items, k], second[items])
                for k in models
            ]
        )

    figures = {
        "accuracy": correct[train].mean(axis=0),
        "meta-d′": meta_d(confidence[train], correct[train]),
        "AUROC": np.array([auroc(confidence[train, k], correct[train, k]) for k in models]),
        "trying the cascade": cascades(train),
    }
    held_out = 100 * cascades(test)
    for pair in map(list, itertools.combinations(models, 2)):
        if np.ptp(figures["accuracy"][pair]) <= CLOSE:
            regret = held_out[pair].max() - held_out[pair]
            picked = {name: regret[figure[pair].argmax()] for name, figure in figures.items()}
            yield picked | {"a coin": regret.mean()}


def summary(pairs):
    means = pairs.drop(columns="task").groupby("resample").mean()
    for rival in ("accuracy", "AUROC", "trying the cascade"):
        means[f"meta-d′ minus {rival}"] = means["meta-d′"] - means[rival]
    means["AUROC minus accuracy"] = means["AUROC"] - means["accuracy"]
    cells = {
        name: with_interval(values.mean(), *percentile_interval(values), ".2f")
        for name, values in means.items()
    }
    return cells | {"pairs": f"{len(pairs) / RESAMPLES:.0f}"}


def main():
    rng, tasks = np.random.default_rng(0), {name: read_task(name) for name in TASKS}
    pairs = pd.DataFrame(
        row | {"task": name, "resample": resample}
        for resample in range(RESAMPLES)
        for name, task in tasks.items()
        for row in regrets(task, rng)
    )
    columns = {"all": summary(pairs)} | {
        name: summary(part) for name, part in pairs.groupby("task")
    }
    print(pd.DataFrame(columns).to_markdown(disable_numparse=True))


if __name__ == "__main__":
    main()
