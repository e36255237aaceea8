"""What `max_error` answers and gets wrong on a real stream, and how often drift breaks it.

The language models come from METASENSE_DATA_DIR.
"""

import os
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from metasense.selection import Arbiter
from metasense.selection.abstention import FixedThreshold, MaxError, abstentions
from metasense.selection.runs import labelled_items, play
from metasense.selection.settings import RunSettings
from metasense.trials.reading import read_trials

TARGET, MARGIN, BURN_IN = 0.1, 0.003, 100
LABELS = {"at once": {}, "100 items late": {"delay": 100}, "a tenth": {"labelled": 0.1}}
N_LABEL_DRAWS, N_STREAMS, N_ITEMS = 50, 20, 4000


def real_run(matrix, settings):
    run = play(matrix, "metacognitive", settings, matrix.scored(BURN_IN))
    labelled = labelled_items(len(matrix), settings)
    wrong, found = 1 - run.correct[BURN_IN:], {}
    for name, rule in {"": MaxError(TARGET), "fixed ": FixedThreshold(1 - TARGET)}.items():
        abstained = abstentions(rule, run.p_correct, run.correct, labelled, settings.delay)
        answered = ~abstained[BURN_IN:]
        found |= {f"{name}coverage": answered.mean(), f"{name}error": wrong[answered].mean()}
    surest_first = wrong[np.argsort(-run.p_correct[BURN_IN:])]
    within = surest_first.cumsum() <= TARGET * np.arange(1, len(wrong) + 1)
    found["coverage in hindsight"] = (np.flatnonzero(within).max() + 1) / len(wrong)
    return found | {"runs over 10.3%": float(found["error"] > TARGET + MARGIN)}


def real_stream():
    file = Path(os.environ["METASENSE_DATA_DIR"], "predictions/llm_drift.parquet")
    matrix = read_trials(file, keep_order=True).matrix()
    matrix = matrix.of([name for name in matrix.experts if name != "gpt-4-turbo"])
    rows = {name: real_run(matrix, RunSettings(**given)) for name, given in LABELS.items()}
    draws = [real_run(matrix, RunSettings(labelled=0.1, seed=n)) for n in range(N_LABEL_DRAWS)]
    rows[f"a tenth, mean of {N_LABEL_DRAWS} draws"] = pd.DataFrame(draws).mean().to_dict()
    return 100 * pd.DataFrame(rows).T


# The log odds that the answer is right, from the item's number, the log odds of the expert's
# confidence less their mean, and whether the arbiter abstained.
DRIFTS = {
    "steady": lambda t, z, abstained: 1.5 + 1.5 * z,
    "slow decline": lambda t, z, abstained: 3 - 4 * t / N_ITEMS + 1.5 * z,
    "collapse and recovery": lambda t, z, abstained: -3 if 1500 <= t < 2500 else 2 + 1.5 * z,
    "confidence flips every 250": lambda t, z, abstained: 1.5 + 1.5 * z * (-1) ** (t // 250),
    "wrong whenever answered": lambda t, z, abstained: 20 if abstained else -20,
}


def drifting_run(drift, seed, delay=0, labelled=1):
    arbiter, rng = Arbiter(["model"], max_error=TARGET), np.random.default_rng(seed)
    waiting, outcomes = deque(), []
    excess, broken = 0, False
    for t, z in enumerate(rng.normal(size=N_ITEMS)):
        decision = arbiter.choose({"model": float(expit(1.5 + z))})
        correct = rng.random() < expit(drift(t, z, decision.abstained))
        has_label = rng.random() < labelled
        if not decision.abstained:
            outcomes.append(correct)
            excess += has_label * (1 - correct - TARGET)
        waiting.append((decision, correct, has_label))
        if len(waiting) > delay:
            due, was_right, comes = waiting.popleft()
            if comes:
                arbiter.learn(due, correct=was_right)
        allowed = (arbiter.abstention.restarts + 1) * (MaxError.MOST_EXCESS + 1 + delay)
        broken |= excess >= allowed
    error = 1 - np.mean(outcomes)
    return {
        "coverage": 100 * len(outcomes) / N_ITEMS,
        "error": 100 * error,
        "restarts": arbiter.abstention.restarts,
        "over 10.3%": error > TARGET + MARGIN,
        "bound broken": broken,
    }


def simulated_drift():
    rows = {}
    for name, drift in DRIFTS.items():
        for labels, given in LABELS.items():
            runs = pd.DataFrame([drifting_run(drift, seed, **given) for seed in range(N_STREAMS)])
            counts = runs[["over 10.3%", "bound broken"]].sum()
            means = runs[["coverage", "error", "restarts"]].mean()
            rows[f"{name}; {labels}"] = means.to_dict() | counts.to_dict()
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print(real_stream().to_markdown(floatfmt=".1f"), end="\n\n", flush=True)
    print(simulated_drift().to_markdown(floatfmt=".1f"))
