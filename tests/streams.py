"""Trial tables of simulated experts, and a live arbiter's pass over one."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from metasense import user_code
from metasense.selection import Answer, Arbiter
from metasense.selection.policies import POLICIES, Hindsight

EXPERTS = ["a", "b", "c"]
CLASSES = ["cat", "dog", "fox", "owl", "elk"]
CAUSAL = [name for name, policy in POLICIES.items() if not issubclass(policy, Hindsight)]
OWN_POLICY = f"{Path(__file__).resolve().parents[1] / 'examples/own_policy.py'}:CheapFirst"
CheapFirst = user_code.load(OWN_POLICY)
# With these, every policy can run.
OPTIONS = {"classes": CLASSES, "costs": {"a": 1, "b": 2, "c": 5}, "budget": 4}
INPUT = "Which animal is this?"  # of every item, for the router


def classifier_trials(n_items, signals=(1.2, 1.5, 1.8), *, labels=None, seed=0):
    """Calibrated classifiers with independent errors. `signals` may vary by item."""
    rng = np.random.default_rng(seed)
    signals = np.broadcast_to(signals, (n_items, np.shape(signals)[-1]))[..., None]
    labels = rng.integers(len(CLASSES), size=n_items) if labels is None else labels
    noise = rng.normal(size=(*signals.shape[:2], len(CLASSES)))
    probabilities = softmax(signals * (noise + signals * np.eye(5)[labels][:, None]), axis=2)
    predictions = probabilities.argmax(axis=2)
    return long_table(
        probabilities.max(axis=2),
        predictions == labels[:, None],
        prediction=np.array(CLASSES)[predictions].ravel(),
        label=np.array(CLASSES)[labels].repeat(signals.shape[1]),
        probabilities=list(probabilities.reshape(-1, len(CLASSES))),
    )


def logistic_trials(n_items, intercepts, slopes, seed=0):
    """Experts whose log odds of being right are a line in their confidence's. Both may vary."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_items, np.shape(intercepts)[-1]))
    return long_table(expit(z), rng.random(z.shape) < expit(intercepts + np.multiply(slopes, z)))


def long_table(confidence, correct, **others):
    n_items, n_experts = confidence.shape
    columns = {
        "item": np.arange(n_items).repeat(n_experts),
        "expert": np.tile(EXPERTS[:n_experts], n_items),
        "confidence": confidence.ravel(),
        "correct": correct.ravel(),
    }
    return pd.DataFrame(columns | others)


def by_item(trials):
    """Each item, its experts' answers, and its label."""
    for item, rows in trials.groupby("item"):
        answers = {
            row.expert: Answer(row.confidence, row.prediction, row.probabilities)
            for row in rows.itertuples()
        }
        yield item, answers, rows["label"].iloc[0]


def live(items, arbiter=None, *, delay=0, **options):
    arbiter, decisions = arbiter or Arbiter(EXPERTS, **OPTIONS, **options), []
    for number, (item, answers, _) in enumerate(items):
        decisions.append(arbiter.choose(answers, item=item, input=INPUT))
        if number >= delay:
            due, _, label = items[number - delay]
            arbiter.learn(due, label=label)
    return decisions


def falling_expert(n_items, *, at, accuracy=0.45, sensitivity=1.5, seed=0):
    """Two experts at 80%, until one takes this accuracy and sensitivity from item `at` on."""
    rng, frames = np.random.default_rng(seed), []
    for name, late in (("steady", np.zeros(n_items, bool)), ("falling", np.arange(n_items) >= at)):
        correct = rng.random(n_items) < np.where(late, accuracy, 0.8)
        evidence = rng.normal(np.where(late, sensitivity, 1.5) * correct)
        columns = {"expert": name, "confidence": expit(evidence), "correct": correct}
        frames.append(pd.DataFrame({"item": range(n_items), **columns}))
    return pd.concat(frames).sort_values("item", kind="stable", ignore_index=True)
