"""Test the head beside baselines that get the same labels, on sources and tasks it has not seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from metasense.arrays import Bools, Floats, Indices
from metasense.measures.ece import CalibrationError
from metasense.measures.ranking import auroc as weighted_auroc
from metasense.measures.sample import Sample
from metasense.scoring.features import Features
from metasense.scoring.head import doubtful_runs, response_inputs
from metasense.scoring.head_fit import (
    RESPONSE_C,
    Example,
    best_f1_threshold,
    fit_head,
    fit_logistic,
    fit_word_network,
    folds_by_source,
    scaler_of,
)
from metasense.stats.bootstrap import percentile_interval, resample_counts

HEAD = "head"
NEW_SOURCES = "new sources"
NEW_TASK = "new task"
ALL_TASKS = "all"
_ECE_BINS = 15


@dataclass(frozen=True)
class _Verdict:
    confidence: float
    says_unsupported: bool
    spans: list[tuple[int, int, float]]
    is_unfamiliar: bool = False


_Judge = Callable[[Features], _Verdict]


def held_out_trials(examples: Sequence[Example], n_folds: int, seed: int) -> pd.DataFrame:
    """Each system's verdict on each response, from fits without its fold and without its task."""
    fold = folds_by_source(examples, n_folds, seed)
    task = np.array([example.task for example in examples])
    splits = [(NEW_SOURCES, fold == number) for number in np.unique(fold)]
    if len(set(task)) > 1:
        splits += [(NEW_TASK, task == name) for name in np.unique(task)]
    trials = []
    for test, is_held_out in splits:
        training = [examples[row] for row in np.flatnonzero(~is_held_out).tolist()]
        for system, fit in _SYSTEMS.items():
            judge = fit(training, seed)
            for row in np.flatnonzero(is_held_out).tolist():
                names = {"test": test, "expert": system, "item": f"row-{row}", "fold": fold[row]}
                trials.append(names | _trial(examples[row], judge(examples[row].features)))
    return pd.DataFrame(trials)


def _trial(example: Example, verdict: _Verdict) -> dict[str, object]:
    true = {place for start, end in example.unsupported for place in range(start, end)}
    marked = {place for start, end, _ in verdict.spans for place in range(start, end)}
    return {
        "source": example.source,
        "task": example.task,
        "confidence": verdict.confidence,
        "correct": not example.unsupported,
        "says_unsupported": verdict.says_unsupported,
        "unfamiliar": verdict.is_unfamiliar,
        "true_characters": len(true),
        "marked_characters": len(marked),
        "found_characters": len(true & marked),
    }


def _head(training: Sequence[Example], seed: int) -> _Judge:
    head = fit_head(training, reader="", digests=[], seed=seed)

    def judge(features: Features) -> _Verdict:
        confidence, doubt = head.judge(features)
        spans = doubtful_runs(features.words, doubt, head.card.span_threshold)
        says_unsupported = confidence <= head.card.response_threshold
        is_unfamiliar = head.familiarity.is_unfamiliar(features)
        return _Verdict(confidence, says_unsupported, spans, is_unfamiliar)

    return judge


def _without_reader(training: Sequence[Example], seed: int) -> _Judge:
    """The head's last two steps, on its lexical features alone."""
    hidden, output = fit_word_network([e.features.lexical for e in training], training, seed)
    scaler = scaler_of(np.array([e.features.lexical.mean(axis=0) for e in training]))

    def word_log_odds(features: Features) -> Floats:
        return output(hidden(features.lexical).clip(0))

    def inputs_of(features: Features) -> Floats:
        return response_inputs(word_log_odds(features), scaler(features.lexical.mean(axis=0)))

    judge_response = _logistic(inputs_of, training, seed, RESPONSE_C)
    doubts = expit(np.concatenate([word_log_odds(example.features) for example in training]))
    threshold = best_f1_threshold(doubts, np.concatenate([e.word_labels for e in training]))

    def judge(features: Features) -> _Verdict:
        verdict = judge_response(features)
        spans = doubtful_runs(features.words, expit(word_log_odds(features)), threshold)
        return _Verdict(verdict.confidence, verdict.says_unsupported, spans)

    return judge


def _logistic(
    inputs_of: Callable[[Features], Floats],
    training: Sequence[Example],
    seed: int,
    inverse_penalty: float = 1.0,
) -> _Judge:
    """A verdict on the whole response, with no spans."""
    inputs = np.array([inputs_of(example.features) for example in training])
    is_unsupported = np.array([bool(example.unsupported) for example in training])
    line = fit_logistic(inputs, is_unsupported, inverse_penalty)
    threshold = best_f1_threshold(line(inputs), is_unsupported)

    def judge(features: Features) -> _Verdict:
        log_odds = float(line(inputs_of(features)))
        return _Verdict(float(expit(-log_odds)), log_odds >= threshold, spans=[])

    return judge


def _length(features: Features) -> Floats:
    return np.log([len(features.words)])


def _overlap(features: Features) -> Floats:
    """The shares of words, pairs and triples in the source, counts of new ones, and the length."""
    named = dict(zip(features.lexical_names, features.lexical.T, strict=True))
    shares = [named[name].mean() for name in ("in_source", "in_2gram", "in_3gram")]
    counts = [np.log1p(named[name].sum()) for name in ("new", "new_number")]
    return np.array([*shares, *counts, *_length(features)])


_SYSTEMS: dict[str, Callable[[Sequence[Example], int], _Judge]] = {
    HEAD: _head,
    "without_reader": _without_reader,
    "lexical": partial(_logistic, _overlap),
    "length": partial(_logistic, _length),
}


def results_table(trials: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each measure with a 95% interval from resampling sources, and the head's paired lead."""
    rows = []
    for test, task, own in _groups(trials):
        by_system = dict(list(own.groupby("expert", sort=False)))
        source, names = pd.factorize(by_system[HEAD]["source"])
        # The first row of weights gives the value itself.
        counts = np.concatenate([np.ones((1, len(names))), *resample_counts(len(names), seed)])
        measured = {name: _measures(part, counts[:, source]) for name, part in by_system.items()}
        for system, measures in measured.items():
            for measure, values in measures.items():
                row = {"test": test, "task": task, "system": system, "measure": measure}
                lead = measured[HEAD][measure] - values
                figures = _with_interval("value", values) | _with_interval("head_minus", lead)
                if measure == "ece":
                    figures |= _ece_interval(by_system[system], source)
                rows.append(row | {"n_responses": len(source)} | figures)
    return pd.DataFrame(rows)


def _groups(trials: pd.DataFrame) -> Iterator[tuple[str, str, pd.DataFrame]]:
    for test, own in trials.groupby("test", sort=False):
        # Each task left out has a fit of its own, so their scores are not pooled.
        if test == NEW_SOURCES:
            yield test, ALL_TASKS, own
        for task, of_task in own.groupby("task"):
            yield test, task, of_task


def _with_interval(name: str, values: Floats) -> dict[str, float]:
    lower, upper = percentile_interval(values[1:])
    return {name: float(values[0]), f"{name}_lower": lower, f"{name}_upper": upper}


def _ece_interval(trials: pd.DataFrame, source: Indices) -> dict[str, float]:
    """Resampling would add the ECE's bias a second time."""
    gaps = CalibrationError(_ECE_BINS).estimate(_sample(trials), np.ones(len(trials)), source)
    lower, upper = gaps.interval()
    return {"value_lower": lower, "value_upper": upper}


def _sample(trials: pd.DataFrame) -> Sample:
    return Sample.of(trials.assign(score=trials["confidence"]))


def _measures(trials: pd.DataFrame, weights: Floats) -> dict[str, Floats]:
    sample = _sample(trials)
    is_unsupported, says_so = ~sample.correct, trials["says_unsupported"].to_numpy(bool)
    measures = {
        "auroc": weighted_auroc(sample, weights),
        "f1": _f1(weights, is_unsupported & says_so, is_unsupported, says_so),
        "ece": CalibrationError(_ECE_BINS)(sample, weights),
        "brier": weights @ (sample.confidence - sample.correct) ** 2 / weights.sum(axis=1),
    }
    characters = [trials[f"{kind}_characters"].to_numpy() for kind in ("found", "true", "marked")]
    measures["span_f1"] = _f1(weights, *characters)
    return measures


def _f1(weights: Floats, found: Bools, true: Bools, marked: Bools) -> Floats:
    with np.errstate(invalid="ignore"):
        return 2 * (weights @ found) / (weights @ true + weights @ marked)
