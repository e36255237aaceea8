"""What simple rules reach at each cost, for a cascade to be judged against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from metasense.arrays import Bools, Floats
from metasense.selection.runs import costs_paid
from metasense.trials.matrix import AnswerMatrix

_CURVE_POINTS = 200
_ROUNDING = 1 + 1e-9  # a mean of equal costs may come out just above them


@dataclass(frozen=True)
class CostBaselines:
    """The rules' results on a replay's scored items. Each rule is picked in hindsight.

    Attributes:
        experts: Their names.
        costs: What each call cost, of shape (items, experts).
        outcomes: Of the same shape.
        confidence: Of the same shape, or the score where there is one. NaN where there is none.
    """

    experts: tuple[str, ...]
    costs: Floats
    outcomes: Floats
    confidence: Floats

    @classmethod
    def of(cls, matrix: AnswerMatrix, scored: Bools) -> "CostBaselines":
        """From answers with costs, on the items that `scored` marks."""
        ranked = matrix.confidence if matrix.score is None else matrix.score
        return cls(
            matrix.experts, costs_paid(matrix)[scored], matrix.correct[scored], ranked[scored]
        )

    def alone(self) -> dict[str, tuple[float, float]]:
        """Each expert's mean cost and accuracy."""
        points = zip(self.costs.mean(axis=0), self.outcomes.mean(axis=0), strict=True)
        return dict(zip(self.experts, points, strict=True))

    def random_mixing(self) -> Floats:
        """Rows of cost and accuracy: the corners of the best random mixes of two experts."""
        corners: list[tuple[float, float]] = []
        for point in sorted(self.alone().values(), key=lambda point: (point[0], -point[1])):
            if corners and point[1] <= corners[-1][1]:
                continue
            while len(corners) > 1 and _slope(corners[-2], point) >= _slope(*corners[-2:]):
                corners.pop()
            corners.append(point)
        return np.array(corners)

    def threshold_rule(self, budgets: Floats) -> Floats:
        """The accuracy of the best rule that each budget pays for, or NaN.

        A rule runs one expert, and takes a second one's answer where the first's confidence is
        below a threshold. A missing confidence is below every threshold.
        """
        best = np.full(len(budgets), np.nan)
        n_items = len(self.outcomes)
        for first in np.flatnonzero(~np.isnan(self.confidence).all(axis=0)):
            confidence = np.nan_to_num(self.confidence[:, first], nan=-np.inf)
            order = np.argsort(confidence)
            # How many items a threshold can pass on: equal confidences go together.
            cuts = np.unique(confidence[order], return_index=True)[1]
            own_costs, own_outcomes = self.costs[:, first], self.outcomes[order, first]
            for second in np.delete(np.arange(len(self.experts)), first):
                extra_cost = _running_sum(self.costs[order, second])[cuts]
                gain = _running_sum(self.outcomes[order, second] - own_outcomes)[cuts]
                costs = own_costs.mean() + extra_cost / n_items
                accuracies = own_outcomes.mean() + gain / n_items
                best = np.fmax(best, _best_within(budgets, costs, accuracies))
        return best

    def draw_rules(self, axes: Any) -> None:
        """Draw random mixing, and the threshold rule where there are confidences."""
        axes.plot(*self.random_mixing().T, ":", color="grey", label="Random mixing")
        costs = self.costs.mean(axis=0)
        budgets = np.linspace(costs.min(), costs.max(), _CURVE_POINTS)
        accuracies = self.threshold_rule(budgets)
        if not np.isnan(accuracies).all():
            label = "Best threshold rule,\nin hindsight"
            axes.plot(budgets, accuracies, "--", color="grey", label=label)


def _best_within(budgets: Floats, costs: Floats, accuracies: Floats) -> Floats:
    order = np.argsort(costs, kind="stable")
    best_so_far = np.concatenate([[np.nan], np.maximum.accumulate(accuracies[order])])
    return best_so_far[np.searchsorted(costs[order], budgets * _ROUNDING, side="right")]


def _running_sum(values: Floats) -> Floats:
    """Of the first 0, 1, 2 … values."""
    return np.concatenate([[0], np.cumsum(values)])


def _slope(start: tuple[float, float], end: tuple[float, float]) -> float:
    return (end[1] - start[1]) / (end[0] - start[0])
