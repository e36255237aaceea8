"""Simulated streams in the form that the monitor's statistics take."""

import numpy as np
from scipy.special import softmax

from metasense.monitoring.batch import Batch


def simulated(n_items, skill=1.5, *, experts="abc", seed=0, **decisions):
    """Calibrated classifiers of four classes. `skill` may vary by item: 1.5 is 70% right."""
    rng = np.random.default_rng(seed)
    skill = np.broadcast_to(skill, n_items)[:, None, None] + 1e-3
    evidence = rng.normal(size=(n_items, len(experts), 4)) + skill * np.eye(4)[0]
    prediction = evidence.argmax(axis=2)
    return Batch.of(
        list(experts),
        np.arange(n_items),
        confidence=softmax(skill * evidence, axis=2).max(axis=2),
        prediction=prediction,
        correct=prediction == 0,
        **decisions,
    )


def unlabelled(stream, *, first=0, share=0.0, seed=0):
    """With the labels of the first items alone, and of a random share of the rest."""
    kept = (stream.position < first) | (np.random.default_rng(seed).random(len(stream)) < share)
    return stream.model_copy(update={"correct": np.where(kept[:, None], stream.correct, np.nan)})


def kinds(findings):
    return [event["kind"] for event in findings.events]
