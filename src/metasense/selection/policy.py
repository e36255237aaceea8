"""What a contextual bandit provides, and the state that the linear ones share."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


class Policy(Protocol):
    def select(self, context: Vector) -> int:
        """The arm to play. A tie goes to the first."""

    def update(self, context: Vector, arm: int, reward: float) -> None: ...


class LinearArms:
    """For each arm, A = I + Σ s sᵀ and b = Σ r s.

    A is kept and solved afresh: a running inverse drifts until it is not positive definite.
    """

    def __init__(self, n_arms: int, n_features: int) -> None:
        self.gram = np.tile(np.eye(n_features), (n_arms, 1, 1))
        self.moment = np.zeros((n_arms, n_features))

    def update(self, context: Vector, arm: int, reward: float) -> None:
        self.gram[arm] += np.outer(context, context)
        self.moment[arm] += reward * context

    def predict(self, context: Vector, *, jitter: float = 0.0) -> tuple[Vector, Vector]:
        """θᵀs and √(sᵀA⁻¹s) for each arm, where θ = A⁻¹b."""
        solved = np.linalg.solve(self.gram + jitter * np.eye(len(context)), context)
        return (solved * self.moment).sum(axis=1), np.sqrt(solved @ context)
