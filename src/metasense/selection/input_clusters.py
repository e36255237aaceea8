"""How each expert fares on inputs of the same kind, with the kinds found by online k-means.

A model of single words is noisy where all that matters is the task. This is its smooth partner.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Floats

_N_CLUSTERS = 32
_TEMPERATURE = 0.05  # a cluster whose cosine is this much lower counts 1/e as much
_PRIOR_OUTCOMES = 10  # each cluster starts with these, at the expert's usual outcome


class InputClusters:
    """Each input belongs in part to several clusters.

    Args:
        n_experts: How many outcomes it keeps.
        size: Of the inputs' directions, which have length 1.
        memory: The number of labelled items in which it forgets.
    """

    def __init__(self, n_experts: int, size: int, memory: float) -> None:
        self._kept = 1 - 1 / memory
        self._sums = np.zeros((_N_CLUSTERS, size), np.float32)  # of each cluster's directions
        self._lengths = np.zeros(_N_CLUSTERS)  # of those sums
        self._outcomes = np.zeros((n_experts, _N_CLUSTERS))
        self._counts = np.zeros((n_experts, _N_CLUSTERS))

    def shared_arrays(self) -> dict[str, NDArray[Any]]:
        """Views of what it has learned of no one expert."""
        return {"clusters.sums": self._sums, "clusters.lengths": self._lengths}

    def arrays_of(self, expert: int) -> dict[str, NDArray[Any]]:
        """Views of what it has learned of the expert at this place."""
        return {
            "clusters.outcomes": self._outcomes[expert],
            "clusters.counts": self._counts[expert],
        }

    def membership(self, direction: Floats) -> Floats:
        """An input's share in each cluster."""
        cosines = self._sums @ direction.astype(np.float32) / (self._lengths + 1e-9)
        shares = np.exp((cosines - cosines.max()) / _TEMPERATURE)
        return shares / shares.sum()

    def edges(self, membership: Floats) -> Floats:
        """How far each expert is above its usual outcome there, less the mean of all."""
        usual = self._outcomes.sum(axis=1) / (self._counts.sum(axis=1) + 1e-9)
        excess = self._outcomes - usual[:, None] * self._counts
        above = excess / (self._counts + _PRIOR_OUTCOMES) @ membership
        return above - above.mean()

    def learn(self, direction: Floats, membership: Floats, outcomes: Floats) -> None:
        """`outcomes` has NaN for those that are unknown."""
        known = ~np.isnan(outcomes)
        self._outcomes *= self._kept
        self._outcomes += np.where(known, outcomes, 0)[:, None] * membership
        self._counts *= self._kept
        self._counts += known[:, None] * membership
        # The first inputs each start a cluster.
        cluster = membership.argmax() if self._lengths.all() else self._lengths.argmin()
        self._sums[cluster] = self._kept * self._sums[cluster] + direction
        self._lengths[cluster] = np.linalg.norm(self._sums[cluster])
