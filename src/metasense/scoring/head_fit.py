"""Fit a head on responses whose unsupported spans are known.

Each step learns from the scores that the probes give to sources which they were not fitted on.
On its own training data a probe looks surer than it is.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import solve
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from torch.nn import functional

from metasense.arrays import Bools, Floats, Indices
from metasense.datasets.seeds import rng_for
from metasense.errors import MetasenseError
from metasense.scoring.familiarity import fit_familiarity
from metasense.scoring.features import Features, word_inputs
from metasense.scoring.head import (
    Card,
    Head,
    Linear,
    Scaler,
    confidence_from,
    response_context,
    response_inputs,
)

_INNER_FOLDS = 5
# Ridge penalties on standardised inputs, for each row.
_SUPPORT_PENALTY = 0.05
_STATE_PENALTY = 0.1
_MEAN_STATE_PENALTY = 2.5
RESPONSE_C = 0.05  # scikit-learn's inverse penalty
# The network that scores words.
_HIDDEN_UNITS = 32
_EPOCHS = 3
_WORDS_IN_A_BATCH = 1024
_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 3e-4
# A wrong number counts as much for its response as an invented paragraph does. So a word weighs
# less, by this power, the more unsupported words its response has.
_LONG_SPAN_DISCOUNT = 0.7
_USUAL_SPAN_WORDS = 15
_RESPONSES_AT_ONCE = 64
_LEAST_SD = 0.02


@dataclass(frozen=True)
class Example:
    """A response, and the ranges of its characters that its source does not support."""

    source: str
    task: str
    features: Features
    unsupported: list[tuple[int, int]]

    @cached_property
    def word_labels(self) -> Bools:
        return self.features.words.inside(self.unsupported)


def folds_by_source(examples: Sequence[Example], n_folds: int, seed: int) -> Indices:
    """Each example's fold. A source is in one fold, and each task is spread evenly."""
    fold_of = {}
    for task in sorted({example.task for example in examples}):
        sources = sorted({example.source for example in examples if example.task == task})
        for turn, place in enumerate(rng_for(seed, f"folds/{task}").permutation(len(sources))):
            fold_of[sources[place]] = turn % n_folds
    return np.array([fold_of[example.source] for example in examples])


def fit_head(examples: Sequence[Example], reader: str, digests: list[str], seed: int) -> Head:
    """`reader` and `digests` name the model that gave the features, and its weights."""
    is_unsupported = np.array([bool(example.unsupported) for example in examples])
    fold = folds_by_source(examples, _INNER_FOLDS, seed + 1)
    if is_unsupported.all() or not is_unsupported.any() or fold.max() == 0:
        raise MetasenseError(
            "A head needs several sources, with both supported and unsupported responses."
        )
    features = [example.features for example in examples]
    phrase_labels = [e.features.words.by_phrase(e.word_labels) for e in examples]
    mean_states = np.array([own.states().mean(axis=0) for own in features])

    support_probe, support_scores = _cross_fitted_ridge(
        lambda row: features[row].support(), phrase_labels, fold, _SUPPORT_PENALTY
    )
    state_probe, state_scores = _cross_fitted_ridge(
        lambda row: features[row].states(), phrase_labels, fold, _STATE_PENALTY
    )
    response_labels = list(is_unsupported[:, None].astype(float))
    mean_state_probe, mean_state_scores = _cross_fitted_ridge(
        lambda row: mean_states[[row]], response_labels, fold, _MEAN_STATE_PENALTY
    )

    probes = zip(support_scores, state_scores, strict=True)
    inputs = list(map(word_inputs, features, probes))
    word_hidden, word_output = fit_word_network(inputs, examples, seed)
    word_log_odds = [word_output(word_hidden(rows).clip(0)) for rows in inputs]

    contexts = np.array(list(map(response_context, features, mean_state_scores)))
    context_scaler = scaler_of(contexts)
    summaries = np.array(list(map(response_inputs, word_log_odds, context_scaler(contexts))))
    response_output = fit_logistic(summaries, is_unsupported, RESPONSE_C)
    confidence = np.array(list(map(confidence_from, response_output(summaries), word_log_odds)))

    word_labels = np.concatenate([example.word_labels for example in examples])
    card = Card(
        reader=reader,
        reader_sha256=digests,
        n_responses=len(examples),
        span_threshold=best_f1_threshold(expit(np.concatenate(word_log_odds)), word_labels),
        response_threshold=1 - best_f1_threshold(1 - confidence, is_unsupported),
    )
    return Head(
        card,
        support_probe,
        state_probe,
        word_hidden,
        word_output,
        mean_state_probe,
        context_scaler,
        response_output,
        fit_familiarity(features),
    )


def scaler_of(inputs: NDArray[np.floating]) -> Scaler:
    return Scaler(inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float).clip(_LEAST_SD))


def fit_logistic(inputs: Floats, labels: Bools, inverse_penalty: float = 1.0) -> Linear:
    """It is fitted on standardised inputs, and takes them as they are."""
    scaler = scaler_of(inputs)
    fitted = LogisticRegression(C=inverse_penalty, max_iter=1000).fit(scaler(inputs), labels)
    return _unscaled(Linear(fitted.coef_[0], fitted.intercept_[0]), scaler)


def best_f1_threshold(scores: Floats, labels: Bools) -> float:
    """The score from which on to say True."""
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum(labels[order]) / (np.arange(1, len(order) + 1) + labels.sum())
    return float(scores[order[f1.argmax()]])


def fit_word_network(
    inputs: Sequence[NDArray[np.float32]], examples: Sequence[Example], seed: int
) -> tuple[Linear, Linear]:
    """The layers before and after a ReLU, which give a word's log odds of being unsupported."""
    rows = np.concatenate(inputs)
    scaler = scaler_of(rows)
    scaled = torch.from_numpy(scaler(rows)).float()
    labels = np.concatenate([example.word_labels for example in examples])
    targets = torch.from_numpy(labels).float()
    weights = torch.from_numpy(np.concatenate([_word_weights(e) for e in examples])).float()

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        hidden = torch.nn.Linear(rows.shape[1], _HIDDEN_UNITS)
        output = torch.nn.Linear(_HIDDEN_UNITS, 1)
        orders = [torch.randperm(len(rows)) for _ in range(_EPOCHS)]
    torch.nn.init.constant_(output.bias, -3)  # few words are unsupported
    network = torch.nn.Sequential(hidden, torch.nn.ReLU(), output, torch.nn.Flatten(0))
    # A small data set gets smaller batches, and not too few steps.
    n_batches = min(max(len(rows) // _WORDS_IN_A_BATCH, 50), len(rows))
    batches = [batch for order in orders for batch in order.tensor_split(n_batches)]
    optimizer = torch.optim.Adam(network.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        log_odds = network(scaled[batch])
        loss = functional.binary_cross_entropy_with_logits(log_odds, targets[batch], weights[batch])
        loss.backward()
        optimizer.step()
        schedule.step()

    # The weights bend the odds, so a last line makes them chances again.
    with torch.no_grad():
        line = fit_logistic(network(scaled).double().numpy()[:, None], labels)
    first, last = (_as_linear(layer) for layer in (hidden, output))
    calibrated = Linear(last.weights @ line.weights, line(last.bias))
    return _unscaled(first, scaler), calibrated


def _word_weights(example: Example) -> Floats:
    span_size = max(example.word_labels.sum(), 1) / _USUAL_SPAN_WORDS
    return np.where(example.word_labels, 2 * span_size**-_LONG_SPAN_DISCOUNT, 1)


def _as_linear(layer: torch.nn.Linear) -> Linear:
    return Linear(layer.weight.detach().double().numpy().T, layer.bias.detach().double().numpy())


def _unscaled(fitted: Linear, scaler: Scaler) -> Linear:
    weights = (fitted.weights.T / scaler.sd).T
    return Linear(weights, fitted.bias - scaler.mean @ weights)


def _cross_fitted_ridge(
    inputs_of: Callable[[int], NDArray[np.float32]],
    targets: Sequence[Floats],
    fold: Indices,
    penalty: float,
) -> tuple[Linear, list[Floats]]:
    """A ridge regression on all examples, and each one's scores from a fit without its fold.

    An example gives several rows. Only their products are summed, so the rows are never all held.
    """
    sample = np.linspace(0, len(targets) - 1, min(len(targets), 500)).astype(int)
    scaler = scaler_of(np.concatenate([inputs_of(row) for row in sample]))
    mean, sd = scaler.mean.astype(np.float32), scaler.sd.astype(np.float32)
    # The columns are the inputs, a constant, and the target.
    products = np.zeros((fold.max() + 1, len(mean) + 2, len(mean) + 2))
    for number, total in enumerate(products):
        members = np.flatnonzero(fold == number)
        for start in range(0, len(members), _RESPONSES_AT_ONCE):
            chunk = members[start : start + _RESPONSES_AT_ONCE]
            scaled = (np.concatenate([inputs_of(row) for row in chunk]) - mean) / sd
            target = np.concatenate([targets[row] for row in chunk], dtype=np.float32)
            columns = np.column_stack([scaled, np.ones_like(target), target])
            total += columns.T @ columns

    def solved(sums: Floats) -> Linear:
        n_rows = sums[-2, -2]
        penalties = np.append(np.full(len(mean), penalty * n_rows), 0)
        found = solve(sums[:-1, :-1] + np.diag(penalties), sums[:-1, -1], assume_a="pos")
        return _unscaled(Linear(found[:-1], found[-1]), scaler)

    of_all = products.sum(axis=0)
    without = [solved(of_all - own) for own in products]
    return solved(of_all), [without[number](inputs_of(row)) for row, number in enumerate(fold)]
