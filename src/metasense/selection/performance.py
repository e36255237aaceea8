"""A policy's accuracy beside the baselines of hindsight, with paired intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from metasense.arrays import Bools, Floats
from metasense.selection.runs import Run, best_expert, costs_paid
from metasense.stats.bootstrap import block_mean_interval
from metasense.trials.matrix import AnswerMatrix


@dataclass(frozen=True)
class Performance:
    """Of one policy on the scored items: averaged over seeds, and summed over `n_pools` pools."""

    correct: Floats  # for each item, as are the next two
    best_single: Floats
    reference: Floats  # of the policy that it is compared with
    accuracy_by_seed: Floats
    oracle: float
    cost: float
    best_single_cost: float
    # With abstention: the shares of the items that were answered, and answered wrongly.
    answered: float
    wrong: float
    n_pools: int = 1

    @classmethod
    def of(
        cls,
        runs: list[Run],
        pool: AnswerMatrix,
        scored: Bools,
        reference: list[Run],
        abstained: Sequence[Bools] = (),
    ) -> "Performance":
        """Of one pool, from a run for each seed. `reference` and `abstained` may be empty."""
        correct = np.array([run.correct[scored] for run in runs])
        best = best_expert(pool, scored)
        # A budget holds over all the items on which every call is known, scored or not.
        priced = pool.complete
        priced[: scored.argmax()] = False
        answered = wrong = np.nan
        if abstained:
            by_seed = [
                _answered_and_wrong(*run, scored) for run in zip(runs, abstained, strict=True)
            ]
            answered, wrong = np.mean(by_seed, axis=0)
        return cls(
            correct=correct.mean(axis=0),
            best_single=pool.correct[scored, best],
            reference=np.mean([run.correct[scored] for run in reference or runs], axis=0),
            accuracy_by_seed=correct.mean(axis=1),
            oracle=pool.correct[scored].max(axis=1).mean(),
            cost=float(np.mean([run.cost[priced].mean() for run in runs])),
            best_single_cost=_mean(costs_paid(pool)[priced, best]),
            answered=answered,
            wrong=wrong,
        )

    def __add__(self, other: "Performance") -> "Performance":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        return Performance(**sums)

    def regret(self) -> Floats:
        """After each item, how many more items the best single expert has had right."""
        return (self.best_single - self.correct).cumsum() / self.n_pools

    def figures(self, seed: int, *, with_reference: bool) -> dict[str, Any]:
        """A row of a sweep's table, as means over the pools. `seed` is the bootstrap's."""
        totals = {
            "accuracy": self.correct.mean(),
            "best_single": self.best_single.mean(),
            "oracle": self.oracle,
        }
        totals |= _with_interval("gain", self.correct - self.best_single, seed)
        if with_reference:
            totals |= _with_interval("difference", self.correct - self.reference, seed)
        several_seeds = len(self.accuracy_by_seed) > 1
        totals["sd_over_seeds"] = self.accuracy_by_seed.std(ddof=1) if several_seeds else np.nan
        totals["cost"] = self.cost
        totals["best_single_cost"] = self.best_single_cost
        means = {name: float(total / self.n_pools) for name, total in totals.items()}
        return {"n_items": len(self.correct), **means}

    def abstention_figures(self) -> dict[str, float]:
        """The share of the items that were answered, and the share of errors among those."""
        error = self.wrong / self.answered if self.answered else np.nan
        return {"coverage": self.answered / self.n_pools, "error": error}


def _answered_and_wrong(run: Run, abstained: Bools, scored: Bools) -> Floats:
    outcomes = run.correct[scored & ~abstained]
    return np.array([len(outcomes), (1 - outcomes).sum()]) / scored.sum()


def _mean(costs: Floats) -> float:
    """Equal costs give that very cost, with no error of rounding."""
    return float(costs[0] + (costs - costs[0]).mean())


def _with_interval(name: str, differences: Floats, seed: int) -> dict[str, float]:
    lower, upper = block_mean_interval(differences, seed)
    return {name: differences.mean(), f"{name}_lower": lower, f"{name}_upper": upper}
