"""Whether to give the chosen answer at all."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from metasense.arrays import Bools, Floats
from metasense.errors import MetasenseError
from metasense.selection.learner import Learner


class Abstention(Learner, ABC):
    """A rule for when to abstain. Give an instance to `Arbiter(abstention=...)`.

    Only `abstains` must be defined. A rule that learns also defines `learn`, `state` and
    `restore`. The arbiter calls one method at a time, so none needs a lock.
    """

    @abstractmethod
    def abstains(self, p_correct: float) -> bool:
        """Whether to withhold an answer that has this calibrated chance of being right."""

    def learn(self, p_correct: float, abstained: bool, correct: float) -> None:
        """Take a decision's outcome, which may come late, out of order or never.

        Args:
            p_correct: What `abstains` was given.
            abstained: What it said.
            correct: Whether the chosen answer was right, withheld or not: a bool, or a quality
                between 0 and 1.
        """


class FixedThreshold(Abstention):
    """Abstain where `p_correct` is below `threshold`. `Arbiter(abstain_below=...)` makes one."""

    def __init__(self, threshold: float) -> None:
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise MetasenseError(f"The threshold must be from 0 to 1, not {threshold!r}.")
        self.threshold: float = float(threshold)

    def abstains(self, p_correct: float) -> bool:
        """Whether `p_correct` is below the threshold."""
        return p_correct < self.threshold


class MaxError(Abstention):
    """Hold the error among the answers given to `target`. `Arbiter(max_error=...)` makes one.

    The *excess* is the number of errors among the labelled answers given, less `target` for each
    of those answers. An answer is given if

        excess < 20  and  1 − p_correct ≤ 1.5 · target · exp(−excess / 25)

    so errors make the rule stricter, and right answers relax it. Only answers given can lower the
    excess, so a rule that has stopped answering would stay silent for good. It restarts once the
    answers that it withholds have shown themselves good. docs/abstention.md states the guarantee.

    Attributes:
        target: The largest share of errors, between 0 and 1.
        excess: As above, since the last restart.
        restarts: How often the excess was written off.
    """

    name = "max_error"
    MOST_EXCESS = 20
    # Answers are mostly safer than the riskiest one allowed, so that one may exceed the target.
    _FIRST_RISK = 1.5  # in targets
    _EXCESS_SCALE = 25
    # The first restart takes this many errors fewer than the target allows. Each doubles it.
    _FIRST_EVIDENCE = 5

    def __init__(self, target: float) -> None:
        if not (isinstance(target, Real) and 0 < float(target) < 1):
            raise MetasenseError(
                f"max_error must be above 0 and below 1, such as 0.1 for 10%, not {target!r}."
            )
        self.target: float = float(target)
        self.excess: float = 0.0
        self.restarts: int = 0
        self._evidence: float = 0.0
        # Once everything is answered, more credit would only delay the response to a fall.
        first_risk = min(self._FIRST_RISK * self.target, 1)
        self._least_excess: float = self._EXCESS_SCALE * math.log(first_risk)

    def abstains(self, p_correct: float) -> bool:
        """Whether the answer is riskier than the errors so far allow."""
        if self.excess >= self.MOST_EXCESS:
            return True
        allowed = self._FIRST_RISK * self.target * math.exp(-self.excess / self._EXCESS_SCALE)
        return 1 - p_correct > allowed

    def learn(self, p_correct: float, abstained: bool, correct: float) -> None:
        """Count an answer that was given, or weigh a withheld one as evidence for a restart."""
        surplus = 1 - correct - self.target
        if not abstained:
            self.excess = max(self.excess + surplus, self._least_excess)
        elif 1 - p_correct <= self.target and self.abstains(p_correct):
            self._evidence = max(self._evidence - surplus, 0.0)
            if self._evidence >= self._FIRST_EVIDENCE * 2**self.restarts:
                self.excess = self._evidence = 0.0
                self.restarts += 1

    def state(self) -> dict[str, Any]:
        """The excess, the restarts, and the evidence for the next one."""
        return {"excess": self.excess, "restarts": self.restarts, "evidence": self._evidence}

    def restore(self, state: Mapping[str, Any]) -> None:
        """The reverse of `state`. An empty one, from a fixed threshold, is a fresh start."""
        if state:
            self.excess = max(float(state["excess"]), self._least_excess)
            self.restarts = int(state["restarts"])
            self._evidence = float(state["evidence"])


def abstention_from(
    rule: Abstention | None, abstain_below: float, max_error: float | None
) -> Abstention:
    """From the three arguments of `Arbiter` that say when to abstain."""
    given = {"abstention": rule, "abstain_below": abstain_below or None, "max_error": max_error}
    named = [name for name, value in given.items() if value is not None]
    if len(named) > 1:
        raise MetasenseError(f"Give {named[0]} or {named[1]}, not both.")
    if rule is None:
        return FixedThreshold(abstain_below) if max_error is None else MaxError(max_error)
    if not isinstance(rule, Abstention):
        raise MetasenseError(
            f"abstention must be an instance of metasense.selection.Abstention, not {rule!r}."
        )
    return rule


def abstentions(
    rule: Abstention, p_correct: Floats, correct: Floats, labelled: Bools, delay: int
) -> Bools:
    """Where an arbiter with this rule would have given no answer, on decisions already made.

    A rule changes no choice, so it can follow the policy's run. `p_correct` is NaN where no expert
    answered, and `correct` where the outcome is unknown. Labels come `delay` items late.
    """
    chances, outcomes = p_correct.tolist(), correct.tolist()
    teaches = labelled & ~np.isnan(p_correct + correct)
    abstained: list[bool] = []
    for row, chance in enumerate(chances):
        abstained.append(math.isnan(chance) or rule.abstains(chance))
        due = row - delay
        if due >= 0 and teaches[due]:
            rule.learn(chances[due], abstained[due], outcomes[due])
    return np.array(abstained)
