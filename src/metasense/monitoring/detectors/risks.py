"""Notice that an arbiter is about to break its promise of error, or its budget."""

import math

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import ndtr

from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch
from metasense.monitoring.detectors.detector import Detector, Event, Update
from metasense.selection.abstention import MaxError

# While a risk lasts, its event is repeated after this many items at the soonest.
_QUIET_ITEMS = 1000
# The odds of an error that the CUSUMs look for, as multiples of those promised.
_ODDS_RATIOS = (1.25, 2.0, 5.0)
# No built-in policy saves more than this many items' budgets, or as many of its dearest items.
_MOST_BUDGETS_SAVED, _MOST_ITEMS_SAVED = 900, 103
_SMALLEST_DEBT = 30  # in items' budgets


class _Cusum(BaseModel):
    """Page's test, with the answers and the errors since it last stood at 0."""

    evidence: float = 0.0
    answers: int = 0
    errors: float = 0.0

    def add(self, error: float, promised: float, odds_ratio: float) -> None:
        self.evidence += error * math.log(odds_ratio) - math.log1p(promised * (odds_ratio - 1))
        self.answers += 1
        self.errors += error
        if self.evidence <= 0:
            self.evidence, self.answers, self.errors = 0.0, 0, 0.0


class ErrorRisk(Detector):
    """Raises `arbiter.error-at-risk`, from the labelled answers that were given.

    Two things must hold. The excess of errors has reached the point at which `MaxError` stops
    answering, so a rule that spends its credit raises nothing. And the latest errors are too many
    for chance.
    """

    promised: float | None = None
    excess: float = 0.0
    cusums: dict[float, _Cusum] = Field(default_factory=dict)
    quiet_until: int = 0

    def learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        if settings.max_error != self.promised:
            self.promised = settings.max_error
            self._restart()
        if self.promised is None:
            return
        given = np.flatnonzero(~np.isnan(labels.selected) & (labels.abstained != 1))
        errors = 1 - labels.correct[given, labels.selected[given].astype(int)]
        # A rule that counts every answer has the same floor under its excess.
        rule = MaxError(self.promised)
        rule.excess = self.excess
        for error in errors[~np.isnan(errors)].tolist():
            rule.learn(p_correct=1.0, abstained=False, correct=1 - error)
            for odds_ratio, cusum in self.cusums.items():
                cusum.add(error, self.promised, odds_ratio)
        self.excess = rule.excess

    def events(self, update: Update) -> list[Event]:
        if self.promised is None or self.promised != update.settings.max_error:
            return []
        if self.excess < MaxError.MOST_EXCESS or update.items < self.quiet_until:
            return []
        run = max(self.cusums.values(), key=lambda cusum: cusum.evidence)
        if run.evidence < -math.log(update.settings.significance):
            return []
        self._restart()
        self.quiet_until = update.items + _QUIET_ITEMS
        error = run.errors / run.answers
        event = update.event(
            "arbiter.error-at-risk",
            f"Of the last {run.answers} labelled answers given up to item {update.items}, "
            f"{error:.1%} were wrong, against a max_error of {self.promised:.1%}.",
            error=error,
            max_error=self.promised,
            trials=run.answers,
        )
        return [event]

    def _restart(self) -> None:
        self.excess = 0.0
        self.cusums = {odds_ratio: _Cusum() for odds_ratio in _ODDS_RATIOS}


class BudgetRisk(Detector):
    """Raises `arbiter.budget-at-risk` once the savings are spent, and the debt is no accident."""

    budget: float | None = None
    balance: float = 0.0
    dearest: float = 0.0
    # Since the balance was last at 0 or above: the items, their cost, and its squares about the
    # budget.
    items: int = 0
    spent: float = 0.0
    squares: float = 0.0
    quiet_until: int = 0

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        if settings.budget != self.budget:
            self.budget = settings.budget
            self._restart(balance=0.0)
        if self.budget is None:
            return
        counted = ~np.isnan(traffic.cost) & (traffic.position >= settings.burn_in)
        for cost in traffic.cost[counted].tolist():
            self.dearest = max(self.dearest, cost)
            self.balance += self.budget - cost
            self.items += 1
            self.spent += cost
            self.squares += (cost - self.budget) ** 2
            if self.balance >= 0:
                most = max(_MOST_BUDGETS_SAVED * self.budget, _MOST_ITEMS_SAVED * self.dearest)
                self._restart(balance=min(self.balance, most))

    def events(self, update: Update) -> list[Event]:
        if self.budget is None or self.budget != update.settings.budget:
            return []
        if self.balance > -_SMALLEST_DEBT * self.budget or update.items < self.quiet_until:
            return []
        # One very dear item makes a large debt, and a z of 1 at most.
        p = float(ndtr(self.balance / math.sqrt(self.squares)))
        if p >= update.settings.significance:
            return []
        cost = self.spent / self.items
        event = update.event(
            "arbiter.budget-at-risk",
            f"The {self.items} items up to item {update.items} cost {cost:.3g} on average, "
            f"against a budget of {self.budget:.3g}, and the savings are spent.",
            p=p,
            cost=cost,
            budget=self.budget,
            trials=self.items,
        )
        self._restart(balance=0.0)
        self.quiet_until = update.items + _QUIET_ITEMS
        return [event]

    def _restart(self, balance: float) -> None:
        self.balance = balance
        self.items, self.spent, self.squares = 0, 0.0, 0.0
