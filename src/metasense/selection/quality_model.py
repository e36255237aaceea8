"""Each expert's expected outcome on an input, learned one item at a time.

Two linear models of the features give the input's ease, which all experts share, and each
expert's edge on it. Clusters of inputs give a second estimate of the edge. A small regression for
each expert then finds how far to trust them:

    expected outcome = a + b · ease + c · edge + d · edge in the clusters
                       + e · log length + f · log variety

The experts' c and d lean on values that they share, since one expert's outcomes say little of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Bools, Floats
from metasense.selection.input_clusters import InputClusters
from metasense.selection.input_features import (
    N_BUCKETS,
    SKETCH_SIZE,
    Features,
    of_embedding,
    of_text,
)

# A feature's step is rate / (1 + slowing × the times that it was seen), as in online ridge
# regression with a diagonal covariance. An embedding has every feature in every item.
_TEXT_RATE, _TEXT_SLOWING = 0.3, 0.03
_EMBEDDING_RATE, _EMBEDDING_SLOWING = 0.08, 0.0015
_MOST_COUNTED = 60_000
# What a to f multiply, and then their priors.
_CONSTANT, _EASE, _EDGE, _CLUSTER_EDGE, _LENGTH, _VARIETY = range(6)
_N_TERMS = 6
_PRIOR_MEAN = np.array([0.5, 1, 0.6, 0.4, 0, 0])
_PRIOR_PRECISION = np.diag(1 / np.array([1, 0.1, 0.03, 0.03, 0.002, 0.016]))
# The terms whose prior mean is learned from all the experts, and the prior of that mean.
_POOLED = slice(_EDGE, _CLUSTER_EDGE + 1)
_POOLED_PRECISION = np.eye(2) / 0.1
_OUTCOME_VARIANCE = 0.2


class Estimate(NamedTuple):
    """Of one input. `mean` and `sd` are of each expert's expected outcome."""

    features: Features
    membership: Floats  # of the clusters
    terms: Floats  # for each expert, what a to f multiply
    mean: Floats
    sd: Floats


class QualityModel:
    """The model for texts, or for embeddings of one size.

    Args:
        n_experts: How many outcomes it predicts.
        embedding_size: 0 for texts.
        memory: The number of labelled items in which it forgets.
    """

    def __init__(self, n_experts: int, embedding_size: int, memory: float) -> None:
        self.embedding_size = embedding_size
        self._memory = memory
        # The first row is for the ease, and the others are for the experts' edges.
        shape = (1 + n_experts, embedding_size or N_BUCKETS)
        self._weights = np.zeros(shape, np.float32)
        self._counts = np.zeros(shape, np.uint16)
        self._clusters = InputClusters(n_experts, embedding_size or SKETCH_SIZE, memory)
        self._centre = np.zeros(embedding_size)
        self._n_items = np.zeros(1)
        self._base_rates = np.zeros((n_experts, 1))
        self._n_outcomes = np.zeros((n_experts, 1))
        # The small regressions' sums of squares and products, without their priors.
        self._squares = np.zeros((n_experts, _N_TERMS, _N_TERMS))
        self._products = np.zeros((n_experts, _N_TERMS))
        self.solve()

    def shared_arrays(self) -> dict[str, NDArray[Any]]:
        """Views of what it has learned of no one expert. Call `solve` after writing to them."""
        return {
            "ease.weights": self._weights[0],
            "ease.counts": self._counts[0],
            "embedding.centre": self._centre,
            "items": self._n_items,
            **self._clusters.shared_arrays(),
        }

    def arrays_of(self, expert: int) -> dict[str, NDArray[Any]]:
        """As `shared_arrays`, of the expert at this place."""
        return {
            "edge.weights": self._weights[1 + expert],
            "edge.counts": self._counts[1 + expert],
            "base_rate": self._base_rates[expert],
            "outcomes": self._n_outcomes[expert],
            "regression.squares": self._squares[expert],
            "regression.products": self._products[expert],
            **self._clusters.arrays_of(expert),
        }

    def solve(self) -> None:
        """Find the small regressions' coefficients from their sums."""
        self._covariances = np.linalg.inv(_PRIOR_PRECISION + self._squares)
        alone = (self._covariances @ self._products[..., None])[..., 0]
        # How far each expert's coefficients follow a shift of the pooled terms' prior mean.
        precision = _PRIOR_PRECISION[_POOLED, _POOLED]
        following = self._covariances[:, :, _POOLED] @ precision
        information = precision @ (np.eye(2) - following[:, _POOLED]).sum(axis=0)
        evidence = precision @ alone[:, _POOLED].sum(axis=0)
        shift = np.linalg.solve(_POOLED_PRECISION + information, evidence)
        self._coefficients = _PRIOR_MEAN + alone + following @ shift

    def estimate(self, input: str | Floats | None) -> Estimate:
        """With no input, each expert's usual outcome."""
        if isinstance(input, np.ndarray):
            features = of_embedding(input, self._centre)
        elif self.embedding_size:
            features = of_embedding(self._centre, self._centre)
        else:
            features = of_text(input or "")
        sums = (self._weights.take(features.places, axis=1) * features.values).sum(axis=1)
        membership = self._clusters.membership(features.direction)
        terms = np.empty((len(sums) - 1, _N_TERMS))
        terms[:, _CONSTANT] = 1
        terms[:, _EASE] = sums[0]
        terms[:, _EDGE] = sums[1:]
        terms[:, _CLUSTER_EDGE] = self._clusters.edges(membership)
        terms[:, _LENGTH] = features.length
        terms[:, _VARIETY] = features.variety
        mean = (terms * self._coefficients).sum(axis=1)
        variance = np.einsum("ki,kij,kj->k", terms, self._covariances, terms)
        return Estimate(features, membership, terms, mean, np.sqrt(variance))

    def learn(self, input: str | Floats | None, estimate: Estimate, outcomes: Floats) -> None:
        """`estimate` is today's, of this input. `outcomes` has NaN for those that are unknown."""
        known = ~np.isnan(outcomes)
        if not known.any():
            return
        self._learn_regressions(estimate.terms, outcomes, known)
        self._learn_weights(estimate, outcomes, np.flatnonzero(known))
        self._clusters.learn(estimate.features.direction, estimate.membership, outcomes)
        if isinstance(input, np.ndarray):
            self._n_items += 1
            self._centre += (input - self._centre) / min(self._n_items[0], self._memory)

    def _learn_regressions(self, terms: Floats, outcomes: Floats, known: Bools) -> None:
        """The terms were found before this outcome was known, so they cannot have overfitted it."""
        kept = 1 - 1 / self._memory
        errors = np.where(known, outcomes - terms @ _PRIOR_MEAN, 0)
        weighted = terms * (known / _OUTCOME_VARIANCE)[:, None]
        self._squares *= kept
        self._squares += weighted[:, :, None] * terms[:, None, :]
        self._products *= kept
        self._products += weighted * errors[:, None]
        self.solve()

    def _learn_weights(self, estimate: Estimate, outcomes: Floats, graded: NDArray[Any]) -> None:
        ease, edges = estimate.terms[0, _EASE], estimate.terms[graded, _EDGE]
        self._n_outcomes[graded] += 1
        base_steps = 1 / np.minimum(self._n_outcomes[graded, 0], self._memory)
        errors = outcomes[graded] - self._base_rates[graded, 0] - ease - edges
        self._base_rates[graded, 0] += base_steps * errors
        errors *= 1 - base_steps

        # With every outcome, their mean error is the ease's. One alone is put down half to each.
        share = 0.5 + 0.5 * (len(graded) - 1) / max(len(outcomes) - 1, 1)
        ease_error = share * errors.mean()
        row_errors = np.concatenate([[ease_error], errors - ease_error])

        rate, slowing = _TEXT_RATE, _TEXT_SLOWING
        if self.embedding_size:
            rate, slowing = _EMBEDDING_RATE, _EMBEDDING_SLOWING
        places, values = estimate.features.places, estimate.features.values
        rows = np.concatenate([[0], 1 + graded])
        cells = rows[:, None] * self._weights.shape[1] + places
        weights, counts = self._weights.reshape(-1), self._counts.reshape(-1)
        seen = counts[cells]
        gains = rate / (1 + slowing * seen) * values
        damping = 1 + (gains * values).sum(axis=1)
        weights[cells] += gains * (row_errors / damping)[:, None]
        # The steps stop shrinking, so that a change is still followed.
        counts[cells] = seen + (seen < min(self._memory, _MOST_COUNTED))
