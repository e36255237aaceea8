"""The contract that every policy must keep, as checks that need no test framework."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from metasense.errors import MetasenseError
from metasense.selection.answers import Answer, Decision, expert_names
from metasense.selection.arbiter import Arbiter
from metasense.selection.policies import PolicyLike, policy_class
from metasense.selection.policy import Policy
from metasense.selection.replay import choices_of
from metasense.selection.runs import play, recorded_answer
from metasense.selection.settings import RunSettings
from metasense.trials.matrix import AnswerMatrix

_CLASSES = ("cat", "dog", "fox", "owl", "elk")
_N_ITEMS, _BURN_IN = 400, 100
_N_CALIBRATION_ITEMS = 3000
# In each third of the items by p_correct: about four standard errors of an accuracy.
_CALIBRATION_TOLERANCE = 0.06
# For each setting but the budget, a value other than its default.
_OTHER_VALUES: dict[str, Any] = {
    "memory": 50.0,
    "window": 30,
    "update_every": 7,
    "alpha": 3.0,
    "sigma": 3.0,
    "epsilon": 10.0,
    "seed": 1,
    "feedback": "chosen",
    "delay": 20,
    "labelled": 0.3,
}


def check_policy(policy: PolicyLike, *, experts: Sequence[str] = ("a", "b", "c")) -> None:
    """Hold a policy to the contract, on simulated classifiers. It takes a second or two.

    The simulated items have an input, and the answers have predictions, probabilities and costs.
    docs/selection.md lists the checks.

    Args:
        policy: A subclass of `Policy`, or a built-in policy's name.
        experts: What to call the simulated experts, from the cheapest and weakest up.

    Raises:
        MetasenseError: If any check fails. It names each one, and says why.
    """
    if failures := failed_checks(policy, experts):
        lines = [f"- {name}: {cause}" for name, cause in failures.items()]
        heading = f"{policy_class(policy).name} fails {len(lines)} of {len(CHECKS)} checks."
        raise MetasenseError("\n".join([heading, *lines]))


def failed_checks(policy: PolicyLike, experts: Sequence[str]) -> dict[str, str]:
    """Why each check that fails does, by its name."""
    tester = _Tester(policy_class(policy), expert_names(experts))
    failures = {}
    for check in CHECKS:
        try:
            cause = check(tester)
        except MetasenseError as error:
            cause = str(error)
        except Exception as error:  # users' code may raise anything
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{frame.name}, line {frame.lineno}: {error!r}."
        if cause:
            failures[check.__name__] = cause
    return failures


@dataclass(frozen=True)
class _Tester:
    """Runs one policy on simulated answers, in a replay or live."""

    policy: type[Policy]
    experts: tuple[str, ...]

    @cached_property
    def costs(self) -> dict[str, float]:
        return {name: 1.0 + place**2 for place, name in enumerate(self.experts)}

    @cached_property
    def budget(self) -> float:
        """Enough for the cheapest expert, and too little for all of them."""
        return max(sum(self.costs.values()) / 2, min(self.costs.values()))

    @cached_property
    def matrix(self) -> AnswerMatrix:
        return self.simulated(_N_ITEMS)

    def simulated(self, n_items: int) -> AnswerMatrix:
        """Overconfident classifiers with independent errors."""
        rng = np.random.default_rng(0)
        label = rng.integers(len(_CLASSES), size=n_items)
        signal = np.linspace(1.2, 1.8, len(self.experts))[:, None]
        is_label = np.eye(len(_CLASSES))[label][:, None]
        evidence = rng.normal(size=(n_items, len(self.experts), len(_CLASSES))) + signal * is_label
        probabilities = softmax(signal * evidence, axis=2)
        prediction = probabilities.argmax(axis=2)
        return AnswerMatrix(
            "The simulation",
            pd.RangeIndex(n_items),
            self.experts,
            confidence=probabilities.max(axis=2) ** 0.3,
            correct=(prediction == label[:, None]).astype(float),
            prediction=prediction.astype(float),
            probabilities=probabilities,
            label=label.astype(float),
            names=_CLASSES,
            costs=self.costs,
            input=np.array([f"Which animal is in photo {n}?" for n in range(n_items)], object),
        )

    def replay(self, matrix: AnswerMatrix | None = None, **settings: Any) -> pd.DataFrame:
        """The choices on every item."""
        matrix = self.matrix if matrix is None else matrix
        options = RunSettings.model_validate(
            {"burn_in": _BURN_IN, "budget": self.budget} | settings
        )
        return choices_of(play(matrix, self.policy, options, matrix.scored(_BURN_IN)), matrix)

    def arbiter(self) -> Arbiter:
        return Arbiter(
            self.experts,
            policy=self.policy,
            classes=_CLASSES,
            costs=self.costs,
            burn_in=_BURN_IN,
            budget=self.budget,
        )

    def live(self, arbiter: Arbiter, rows: range, delay: int = 0) -> list[Decision]:
        """Decide these items, and learn each label `delay` items later."""
        decisions = []
        for row in rows:
            answers = {
                name: Answer(*recorded_answer(self.matrix, row, place))
                for place, name in enumerate(self.experts)
            }
            decisions.append(arbiter.choose(answers, item=row, input=self.input_of(row)))
            if row >= delay:
                arbiter.learn(row - delay, label=self.matrix.label_of(row - delay))
        return decisions

    def input_of(self, row: int) -> str:
        assert self.matrix.input is not None
        return self.matrix.input[row]


def _first_difference(first: pd.DataFrame, second: pd.DataFrame) -> int | None:
    """The first item on which two runs chose differently."""
    columns = ["chosen", "prediction", "cost"]
    differences = first[columns].compare(second[columns])
    return int(differences.index[0]) if len(differences) else None


def _with_labels(matrix: AnswerMatrix, label: Any) -> AnswerMatrix:
    assert matrix.prediction is not None
    return replace(matrix, label=label, correct=(matrix.prediction == label[:, None]).astype(float))


# Each check gives None if the policy passes, and otherwise the cause.


def answers_every_item(tester: _Tester) -> str | None:
    unanswered = tester.replay()["p_correct"].isna()
    if unanswered.any():
        return f"It ran no expert on item {unanswered.idxmax()}."
    return None


def repeats_itself(tester: _Tester) -> str | None:
    if not tester.replay().equals(tester.replay()):
        return "Two equal runs differ. Draw from setup.settings.seed, and keep state on self."
    return None


def ignores_later_outcomes(tester: _Tester) -> str | None:
    assert tester.matrix.label is not None
    for delay, first_changed in ((0, 150), (30, 200)):
        label = tester.matrix.label.copy()
        label[first_changed:] = (label[first_changed:] + 1) % len(_CLASSES)
        before = tester.replay(delay=delay)
        after = tester.replay(_with_labels(tester.matrix, label), delay=delay)
        item = _first_difference(before, after)
        if item is not None and item <= first_changed + delay:
            return f"Its choice on item {item} depends on outcomes that had not come yet."
    return None


def agrees_live_and_in_replay(tester: _Tester) -> str | None:
    decisions = tester.live(tester.arbiter(), range(_N_ITEMS), delay=7)
    replayed = tester.replay(delay=7).fillna({"chosen": ""})
    for live, row in zip(decisions, replayed.itertuples(), strict=True):
        same_choice = (live.expert or "", live.prediction) == (row.chosen, row.prediction)
        if not same_choice or (live.p_correct, live.cost) != (row.p_correct, row.cost):
            return f"An arbiter and a replay differ on item {live.item}."
    return None


def goes_on_after_loading(tester: _Tester) -> str | None:
    saved_at, delay = 227, 5
    arbiter = tester.arbiter()
    tester.live(arbiter, range(saved_at), delay)
    loaded = Arbiter.from_json(arbiter.to_json(), policy=tester.policy)
    rest = range(saved_at, _N_ITEMS)
    if tester.live(loaded, rest, delay) != tester.live(arbiter, rest, delay):
        return "A loaded arbiter decides otherwise than the saved one. Its state lacks something."
    return None


def forgets_a_dropped_item(tester: _Tester) -> str | None:
    class Interrupt(BaseException):
        """As a cancelled task is. An `Exception` would only be an expert without an answer."""

    def fail() -> Answer:
        raise Interrupt

    interrupted, decisions = tester.arbiter(), []
    for row in range(_N_ITEMS):
        with suppress(Interrupt):
            interrupted.choose(dict.fromkeys(tester.experts, fail), input=tester.input_of(row))
        decisions += tester.live(interrupted, range(row, row + 1))
    if decisions != tester.live(tester.arbiter(), range(_N_ITEMS)):
        return "An interrupted item changed later decisions. next_expert must change nothing."
    return None


def copes_with_missing_answers(tester: _Tester) -> str | None:
    missing = np.random.default_rng(1).random(tester.matrix.confidence.shape) < 0.3
    gappy = replace(tester.matrix, confidence=np.where(missing, np.nan, tester.matrix.confidence))
    unanswered = tester.replay(gappy)["p_correct"].isna()
    if unanswered[~missing.any(axis=1)].mean() > 0.1:
        return "After some missing answers, it leaves items unanswered that had every answer."
    return None


def copes_with_partial_feedback(tester: _Tester) -> str | None:
    for settings in ({"feedback": "chosen"}, {"delay": 50, "labelled": 0.3}, {"labelled": 0}):
        if tester.replay(**settings)["p_correct"].isna().any():
            return f"With {settings}, it leaves items unanswered."
    return None


def copes_with_constant_answers(tester: _Tester) -> str | None:
    shape = tester.matrix.confidence.shape
    certain = np.broadcast_to(np.eye(len(_CLASSES))[0], (*shape, len(_CLASSES)))
    flat = replace(
        tester.matrix, confidence=np.ones(shape), prediction=np.zeros(shape), probabilities=certain
    )
    for label, outcome in ((0, "right"), (1, "wrong")):
        last = tester.replay(_with_labels(flat, np.full(_N_ITEMS, float(label)))).iloc[-1]
        if not abs(last["p_correct"] - float(last["correct"])) < 0.1:
            return f"With every expert always {outcome}, p_correct ends at {last.p_correct:.2f}."
    return None


def declares_its_settings(tester: _Tester) -> str | None:
    usual = tester.replay()
    for name, value in (_OTHER_VALUES | {"budget": 2 * tester.budget}).items():
        if name in tester.policy.uses_settings:
            continue
        if _first_difference(usual, tester.replay(tester.matrix, **{name: value})) is not None:
            return f"{name} changes its choices, so it belongs in uses_settings."
    return None


def keeps_its_budget(tester: _Tester) -> str | None:
    if "budget" not in tester.policy.uses_settings:
        return None
    spent = tester.replay()["cost"][_BURN_IN:].mean()
    if spent > tester.budget * (1 + 1e-9):
        return f"After the burn-in it spends {spent:.3g} an item, on a budget of {tester.budget:g}."
    return None


def is_calibrated(tester: _Tester) -> str | None:
    choices = tester.replay(tester.simulated(_N_CALIBRATION_ITEMS))[_BURN_IN:]
    thirds = pd.qcut(choices["p_correct"].rank(method="first"), 3)
    for _, third in choices.groupby(thirds):
        stated, found = third["p_correct"].mean(), third["correct"].mean()
        if abs(stated - found) > _CALIBRATION_TOLERANCE:
            return f"Where p_correct is {stated:.2f}, it is right {found:.2f} of the time."
    return None


CHECKS: tuple[Callable[[_Tester], str | None], ...] = (
    answers_every_item,
    repeats_itself,
    ignores_later_outcomes,
    agrees_live_and_in_replay,
    goes_on_after_loading,
    forgets_a_dropped_item,
    copes_with_missing_answers,
    copes_with_partial_feedback,
    copes_with_constant_answers,
    declares_its_settings,
    keeps_its_budget,
    is_calibrated,
)
