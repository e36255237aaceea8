"""Whether the monitor leaves a working arbiter alone, and how soon it notices a failing one.

Needs predictions/ and routing/ in METASENSE_DATA_DIR. The language models' streams are llm_drift,
with the items shuffled within each benchmark, or among all for a steady one.
"""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from cascade import COSTS, read
from monitor import BORDERS

from metasense.monitoring.analysis import Analysis
from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.selection.abstention import MaxError, abstentions
from metasense.selection.runs import labelled_items, play
from metasense.selection.settings import RunSettings
from metasense.selection.sources import read_matrix

STREAMS, BURN_IN, FAILS_AT = 6, 100, 2000
LABELS = {"at once": {}, "100 items late": {"delay": 100}, "a tenth": {"labelled": 0.1}}
MATRIX = read_matrix(read("predictions/llm_drift"), list(COSTS), COSTS)


def reordered(seed, steady):
    rng = np.random.default_rng(seed)
    parts = [(0, len(MATRIX))] if steady else itertools.pairwise(BORDERS)
    order = np.concatenate([start + rng.permutation(end - start) for start, end in parts])
    return replace(MATRIX, confidence=MATRIX.confidence[order], correct=MATRIX.correct[order])


def error_alarms(correct, abstained, labelled, delay, max_error):
    """The items after which the event came. Labels are added 50 items at a time."""
    settings, analysis, events = AnalysisSettings(max_error=max_error), Analysis(), []
    position, outcomes = np.arange(len(correct)), np.where(labelled, correct, np.nan)[:, None]
    traffic = Batch.of(["chosen"], position, selected=0, abstained=abstained)
    labels = traffic.model_copy(update={"correct": outcomes})
    for start in position[::50]:
        due = (start - delay <= position) & (position < start + 50 - delay) & labelled
        events += analysis.add_traffic(traffic.rows(slice(start, start + 50)), settings).events
        events += analysis.add_labels(labels.rows(due), settings).events
    return [event["after_items"] for event in events if event["kind"] == "arbiter.error-at-risk"]


def first_after_failure(alarms):
    return min((n - FAILS_AT for n in alarms if n > FAILS_AT), default=np.nan)


def errors():
    rows, experts = [], [name for name in COSTS if name != "gpt-4-turbo"]
    for steady, labels, seed in itertools.product((True, False), LABELS, range(STREAMS)):
        matrix, settings = (
            reordered(seed, steady).of(experts),
            RunSettings(**LABELS[labels], seed=seed),
        )
        run = play(matrix, "metacognitive", settings, matrix.scored(BURN_IN))
        labelled = labelled_items(len(matrix), settings)
        for target in (0.05, 0.1, 0.2):
            abstained = abstentions(
                MaxError(target), run.p_correct, run.correct, labelled, settings.delay
            )
            alarms = error_alarms(run.correct, abstained, labelled, settings.delay, target)
            excess = np.cumsum((1 - run.correct - target) * (labelled & ~abstained))
            row = {"steady": steady, "labels": labels, "events": len(alarms)}
            row["over the promise"] = excess.max() > 21
            if target == 0.1:
                abstained[FAILS_AT:] = False  # the application ignores `abstained`
                alarms = error_alarms(run.correct, abstained, labelled, settings.delay, target)
                row["delay"] = first_after_failure(alarms)
                row["error then"] = 1 - run.correct[FAILS_AT:].mean()
            rows.append(row)
    table = pd.DataFrame(rows)
    print(table.groupby(["steady", "labels", "over the promise"])["events"].agg(["size", "sum"]))
    print(table.groupby("labels")["delay"].agg(["count", "median", "min", "max"]))
    print(f"The error without abstention is {table['error then'].mean():.0%}.")


def budget_alarms(cost, budget):
    traffic = Batch.of([], np.arange(len(cost)), cost=cost)
    events = Analysis().add_traffic(traffic, AnalysisSettings(budget=budget)).events
    return [event["after_items"] for event in events]


def budget_runs():
    for seed, steady, budget in itertools.product(range(3), (True, False), (0.03, 0.1, 0.3, 0.6)):
        yield "cascade", reordered(seed, steady), budget
    # Its costs differ from call to call, and its tasks come in turn.
    matrix = read_matrix(read("routing/routerbench").drop(columns="split"), None, None)
    for policy, share in itertools.product(("cascade", "router"), (0.1, 0.3, 0.6)):
        yield policy, matrix, share * max(matrix.costs.values())


def budgets():
    rows = []
    for policy, matrix, budget in budget_runs():
        cost = play(matrix, policy, RunSettings(budget=budget), matrix.scored(BURN_IN)).cost
        row = {"policy": policy, "spent": cost[BURN_IN:].mean() / budget}
        row["events"] = len(budget_alarms(cost, budget))
        for factor in (1.25, 2):
            dearer = np.where(np.arange(len(cost)) < FAILS_AT, cost, factor * cost)
            row[f"over at ×{factor}"] = dearer[BURN_IN:].mean() > budget
            row[f"delay at ×{factor}"] = first_after_failure(budget_alarms(dearer, budget))
        rows.append(row)
    table = pd.DataFrame(rows)
    print(table.round(2).to_string(), table.describe().round(2), sep="\n")


if __name__ == "__main__":
    errors()
    budgets()
