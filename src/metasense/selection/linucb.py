"""Algorithm 2 of the selection paper."""

from metasense.selection.policy import LinearArms, Vector


class LinUCB(LinearArms):
    """Play the arm with the highest θᵀs + α √(sᵀA⁻¹s)."""

    def __init__(self, n_arms: int, n_features: int, *, alpha: float) -> None:
        super().__init__(n_arms, n_features)
        self.alpha = alpha

    def select(self, context: Vector) -> int:
        mean, width = self.predict(context)
        return int((mean + self.alpha * width).argmax())
