"""The CPU time of one run of the monitor, and the size of its ledger, as the history grows.

Each run has a file of 500 new items that overlaps the last by 100, and a file with labels for 5% of
the items from two runs before. Three simulated experts answer each item. All files stay put.
"""

import logging
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from metasense.monitoring.ledger import open_ledger
from metasense.monitoring.runs import run_monitor
from metasense.monitoring.settings import MonitorSettings

RUNS, ITEMS, OVERLAP, EXPERTS = 200, 500, 100, ["a", "b", "c"]
RUNS_COMPARED = 20


def simulated():
    rng, n_items = np.random.default_rng(0), RUNS * ITEMS
    ids = np.array([rng.bytes(16).hex() for _ in range(n_items)])
    labels = rng.integers(4, size=n_items)
    confidence = rng.uniform(0.3, 1, (n_items, len(EXPERTS)))
    is_right = rng.random(confidence.shape) < confidence
    predictions = (labels[:, None] + ~is_right * rng.integers(1, 4, confidence.shape)) % 4
    traffic = {
        "item": ids.repeat(len(EXPERTS)),
        "expert": EXPERTS * n_items,
        "confidence": confidence.ravel(),
        "prediction": predictions.ravel(),
    }
    return pd.DataFrame(traffic), pd.DataFrame({"item": ids, "label": labels})


def main():
    logging.disable()
    (traffic, labels), seconds = simulated(), []
    with tempfile.TemporaryDirectory() as folder, open_ledger(Path(folder, "state")) as ledger:
        for run in range(RUNS):
            first, end = max(run * ITEMS - OVERLAP, 0), (run + 1) * ITEMS
            rows = traffic[first * len(EXPERTS) : end * len(EXPERTS)]
            rows.to_csv(Path(folder, f"traffic{run}.csv"), index=False)
            if run >= 2:
                late = labels[(run - 2) * ITEMS : (run - 1) * ITEMS : 20]
                late.to_csv(Path(folder, f"labels{run}.csv"), index=False)
            started = time.process_time()
            result = run_monitor(Path(folder), None, ledger, MonitorSettings(settle_seconds=0))
            seconds.append(time.process_time() - started)
            ledger.drop_messages()
        size = Path(folder, "state/monitor.db").stat().st_size
    for end in range(RUNS_COMPARED, RUNS + 1, RUNS_COMPARED):
        lower, median, upper = np.quantile(seconds[end - RUNS_COMPARED : end], [0.25, 0.5, 0.75])
        print(f"Up to {end * ITEMS:,} items: {median:.2f} s a run ({lower:.2f} to {upper:.2f})")
    print(f"{result.items:,} items were counted, in {size / result.items:.0f} bytes each.")


if __name__ == "__main__":
    main()
