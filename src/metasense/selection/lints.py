"""Algorithm 3 of the selection paper."""

import numpy as np

from metasense.selection.policy import LinearArms, Vector


class LinTS(LinearArms):
    """Play the arm with the highest θ̃ᵀs, where θ̃ ~ N(θ, σ²(A + εI)⁻¹).

    θ̃ᵀs is itself normal, so it is drawn directly.
    """

    def __init__(
        self, n_arms: int, n_features: int, *, sigma: float, epsilon: float, seed: int
    ) -> None:
        super().__init__(n_arms, n_features)
        self.sigma = sigma
        self.epsilon = epsilon
        self.rng = np.random.default_rng(seed)

    def select(self, context: Vector) -> int:
        mean, width = self.predict(context, jitter=self.epsilon)
        return int(self.rng.normal(mean, self.sigma * width).argmax())
