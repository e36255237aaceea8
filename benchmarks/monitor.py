"""The monitor's false alarms on steady streams, its delay under drift, and its cost.

Needs predictions/ in METASENSE_DATA_DIR. Shuffling a stream's items makes it steady. The baseline
raises an alarm where the last 100 trials are 15 points below those before them. Name some of
`drops`, `steady`, `harmless` and `inbox` to run those alone.
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import chi2

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.inbox import count_new_files
from metasense.monitoring.ledger import open_ledger
from metasense.monitoring.watch import MonitorSettings
from metasense.stats.auroc import auroc
from metasense.trials.reading import read_trials

PREDICTIONS = Path(os.environ["METASENSE_DATA_DIR"], "predictions")
ITEMS_IN_A_FILE = 500
BORDERS = (0, 1000, 2000, 3000, 3817)  # of llm_drift's four benchmarks
ACCURACY, SENSITIVITY = "expert.accuracy-dropped", "expert.sensitivity-dropped"
CONFIDENCE, AGREEMENT = "expert.confidence-shifted", "traffic.agreement-shifted"


def read_stream(name):
    matrix = read_trials(PREDICTIONS / f"{name}.parquet", keep_order=True).matrix()
    arrays = {name: getattr(matrix, name) for name in ("confidence", "prediction", "correct")}
    return Batch.of(matrix.experts, np.arange(len(matrix)), **arrays)


DRIFT, CIFAR = read_stream("llm_drift"), read_stream("cifar10_classifiers")


def changed(stream, **fields):
    return stream.model_copy(update=fields)


def in_order(stream, order):
    return changed(stream.rows(order), position=np.arange(len(order), dtype=float))


def shuffled(stream, times, seed=0):
    orders = [np.random.default_rng(seed + n).permutation(len(stream)) for n in range(times)]
    return in_order(stream, np.concatenate(orders))


def as_alarms(events):
    return [(event.get("expert"), event["kind"], event["after_items"]) for event in events]


def monitored(stream):
    return as_alarms(Analysis().add_traffic(stream, AnalysisSettings()).events)


def baseline(stream):
    alarms = []
    for expert, correct in zip(stream.experts, stream.correct.T, strict=True):
        since = 0
        for seen in range(300, len(correct) + 1, 50):
            before = correct[max(since, seen - 1100) : seen - 100]
            if len(before) >= 200 and before.mean() - correct[seen - 100 : seen].mean() >= 0.15:
                alarms.append((expert, ACCURACY, seen))
                since = seen - 100
    return alarms


def delay(alarms, expert, kind, start, end=np.inf):
    found = [n - start for e, k, n in alarms if (e, k) == (expert, kind) and start < n <= end]
    return min(found, default=np.nan)


def delays(alarms):
    """By the size of each expert's change at each border, from the whole benchmarks beside it."""
    rows = []
    for k, expert in enumerate(DRIFT.experts):
        confidence, correct = DRIFT.confidence[:, k], DRIFT.correct[:, k] == 1
        for first, start, end in zip(BORDERS, BORDERS[1:], BORDERS[2:], strict=False):
            parts = slice(first, start), slice(start, end)
            levels = {
                ACCURACY: [correct[part].mean() for part in parts],
                SENSITIVITY: [auroc(confidence[part], correct[part]) for part in parts],
            }
            for kind, (before, after) in levels.items():
                rows.append((kind, 100 * (after - before), delay(alarms, expert, kind, start, end)))
    table = pd.DataFrame(rows, columns=["kind", "change", "delay"])
    size = pd.cut(table["change"], [-100, -15, -10, -5, 0, 100])
    return table.groupby(["kind", size])["delay"].agg(["size", "count", "median", "min", "max"])


def drops():
    ours = monitored(DRIFT)
    print("The monitor", delays(ours), "The baseline", delays(baseline(DRIFT)), sep="\n")
    for start, end in itertools.pairwise(BORDERS):
        shifts = [n - start for _, kind, n in ours if kind == CONFIDENCE and start < n <= end]
        print(f"Shifts of confidence after item {start}: {shifts}")

    at, steady = 2000, shuffled(DRIFT, 1).rows(slice(3000))
    noise = steady.confidence.copy()
    noise[at:] = np.random.default_rng(0).permuted(noise[at:], axis=0)
    alarms = monitored(changed(steady, confidence=noise))
    print("Confidences turn to noise: each AUROC, and the delay")
    for k, expert in enumerate(steady.experts):
        before = auroc(steady.confidence[:at, k], steady.correct[:at, k] == 1)
        print(f"{before:.2f}", delay(alarms, expert, SENSITIVITY, at))

    # Accuracy falls by 20 points, and the confidences give no sign of it.
    spoilt = np.random.default_rng(0).random(noise.shape) < 0.2 / steady.correct.mean(axis=0)
    spoilt[:at] = False
    silent = changed(steady, correct=np.where(spoilt, 0, steady.correct))
    for name, alarms in {"monitor": monitored(silent), "baseline": baseline(silent)}.items():
        found = np.sort([delay(alarms, expert, ACCURACY, at) for expert in silent.experts])
        print(f"Delays of the {name} on a silent drop: {found}")

    # Cats and dogs take over.
    hard = at + np.flatnonzero(np.isin(CIFAR.prediction[at:], [3, 5]).any(axis=1))[:1000]
    harder = in_order(CIFAR, np.append(np.arange(at), hard))
    print("CIFAR-10, no labels:", monitored(changed(harder, correct=harder.correct * np.nan)))


def print_rate(name, count, trials):
    bounds = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2]) / 2)
    rates = np.array([count, *bounds]) / trials * 1e5
    print(f"{name}: {count} in {trials} trials; in 100,000: {rates.round(2)}")


def steady():
    for title, stream in {
        "llm_drift": shuffled(DRIFT, 20),
        "CIFAR-10": shuffled(CIFAR, 100),
    }.items():
        found = [kind for _, kind, _ in monitored(stream)]
        for kind in (ACCURACY, SENSITIVITY, CONFIDENCE, AGREEMENT):
            print_rate(f"{title}, {kind}", found.count(kind), stream.correct.size)
        print_rate(f"{title}, baseline", len(baseline(stream)), stream.correct.size)


def harmless(streams=10, at=1500):
    """Every confidence is squared from one item on, which changes no accuracy and no AUROC."""
    found = []
    for seed in range(streams):
        stream = shuffled(DRIFT, 1, seed).rows(slice(at + 1000))
        stream.confidence[at:] **= 2
        found += [kind for _, kind, _ in monitored(stream)]
    print(f"Events at {streams * len(DRIFT.experts)} harmless shifts of an expert:")
    print(pd.Series(found).value_counts())


def from_files(labelled):
    """The events, the estimates and each file's CPU seconds, with labels for these items."""
    trials = pd.read_parquet(PREDICTIONS / "llm_drift.parquet")
    trials["item"] = pd.factorize(trials["item"])[0]
    trials["correct"] = trials["correct"].astype("boolean").where(labelled[trials["item"]])
    seconds = []
    with tempfile.TemporaryDirectory() as folder, open_ledger(Path(folder, "state")) as ledger:
        for number, rows in trials.groupby(trials["item"] // ITEMS_IN_A_FILE):
            rows.to_parquet(Path(folder, f"{number:04}.parquet"))
            started = time.process_time()
            count_new_files(Path(folder), ledger, MonitorSettings(settle_seconds=0))
            seconds.append(time.process_time() - started)
        updates = ledger.waiting("windows").values()
        estimates = [row for update in updates for row in update["estimates"]]
        return ledger.waiting("events").values(), estimates, seconds


def inbox():
    """The benchmarks measure `Analysis`. The monitor must find the same from files."""
    for share in (1, 0.05, 0):
        labelled = (DRIFT.position < 1000) | (np.random.default_rng(0).random(len(DRIFT)) < share)
        stream = changed(DRIFT, correct=np.where(labelled[:, None], DRIFT.correct, np.nan))
        direct = Analysis().add_traffic(stream, AnalysisSettings())
        events, estimates, seconds = from_files(labelled)
        assert as_alarms(events) == as_alarms(direct.events)
        expected = pd.DataFrame(direct.estimates)
        found = pd.DataFrame(estimates).drop_duplicates(["expert", "after_items"])
        pd.testing.assert_frame_equal(found.reset_index(drop=True).head(len(expected)), expected)
        print(
            f"With {share:.0%} of the labels, files give the same {len(events)} events and "
            f"{len(expected)} estimates. Seconds for each file: {np.round(seconds, 1)}"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (drops, steady, harmless, inbox)}
    for name in sys.argv[1:] or parts:
        parts[name]()
