"""Play one policy over recorded answers."""

import inspect
import math
from collections import deque
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from metasense.arrays import Bools, Floats, Indices
from metasense.errors import MetasenseError
from metasense.selection.abstention import Abstention, abstentions
from metasense.selection.answers import CheckedAnswer
from metasense.selection.bindings import replay_in_core
from metasense.selection.engine import Engine, checked_costs, cost_vector, prediction_hash
from metasense.selection.policies import (
    DEFAULT_POLICY,
    POLICIES,
    CompiledPolicy,
    Hindsight,
    PolicyLike,
    policy_class,
)
from metasense.selection.policy import Item, Policy, PolicySetup, asks_in_turn
from metasense.selection.settings import RunSettings
from metasense.trials.matrix import AnswerMatrix
from metasense.user_code import blaming


@dataclass(frozen=True)
class Run:
    """A value for each item, those of the burn-in included. NaN stands for all that is unknown."""

    chosen: Indices  # a place in the matrix's experts, or -1 where no one expert's answer was taken
    answer: Floats  # a place in the matrix's names
    correct: Floats
    p_correct: Floats
    cost: Floats

    def head(self, n_items: int) -> "Run":
        """The run on the first items alone."""
        return Run(*(getattr(self, field.name)[:n_items] for field in fields(self)))


def play(matrix: AnswerMatrix, policy: PolicyLike, settings: RunSettings, scored: Bools) -> Run:
    """Make the choices that an arbiter would have made on these items, in order.

    `scored` marks the items on which hindsight picks the best single expert, and on which to give
    no answer is an error.
    """
    policy = policy_class(policy)
    if reason := obstacle(matrix, policy, scored):
        raise MetasenseError(f"{policy.name} {reason}.")
    _check_costs(matrix, policy, settings)
    if issubclass(policy, Hindsight):
        decisions = _in_hindsight(matrix, policy, scored)
    else:
        decisions = _replay_played_items(matrix, policy, settings)
    places, classes, p_correct, cost = decisions.T
    chosen = places.astype(np.intp)
    by_expert, rows = chosen >= 0, np.arange(len(matrix))

    answer = np.where(classes < 0, np.nan, classes)
    correct = np.full(len(matrix), np.nan)
    if matrix.label is not None:
        correct = np.where(np.isnan(answer + matrix.label), np.nan, answer == matrix.label)
    correct = np.where(by_expert, matrix.correct[rows, chosen], correct)
    if matrix.prediction is not None:
        answer = np.where(by_expert, matrix.prediction[rows, chosen], answer)
    correct[scored & ~by_expert & np.isnan(answer)] = 0
    if np.isnan(correct[scored]).any():
        raise MetasenseError(
            f"{policy.name} answers with a class of its own, so it needs the label of each graded "
            f"item, which {matrix.title} lacks."
        )
    is_priced = matrix.complete & (matrix.costs is not None)
    return Run(chosen, answer, correct, p_correct, np.where(is_priced, cost, np.nan))


def played_items(matrix: AnswerMatrix, policy: type[Policy]) -> Bools:
    """All of them, unless the policy picks whom to run and some calls were never made.

    It would take such a call for a failure, and learn to avoid the expert. If the call were free,
    it would save up on these items, and spend that on the scored ones.
    """
    if asks_in_turn(policy):
        return np.ones(len(matrix), bool)
    return matrix.complete


def abstained_items(
    rule: Abstention, run: Run, matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings
) -> Bools:
    """Where this new rule would have withheld the run's answer, or there was none."""
    played = played_items(matrix, policy)
    labelled = labelled_items(int(played.sum()), settings)
    abstained = np.ones(len(matrix), bool)
    abstained[played] = abstentions(
        rule, run.p_correct[played], run.correct[played], labelled, settings.delay
    )
    return abstained


def obstacle(matrix: AnswerMatrix, policy: PolicyLike, scored: Bools) -> str | None:
    """Why the policy cannot run on these answers, or None if it can."""
    if policy_class(policy).needs_input and matrix.input is None:
        return f"needs each item's text, which {matrix.title} lacks. Add --column input=NAME"
    if reason := lack_of_confidence(matrix, policy_class(policy)):
        return reason
    if not policy_class(policy).needs_probabilities:
        return None
    if matrix.probabilities is None:
        return f"needs the probabilities of named classes, which {matrix.title} lacks"
    if matrix.has_quality:
        return f"needs answers that are right or wrong, and {matrix.title} has their quality"
    if matrix.label is None or np.isnan(matrix.label[scored]).any():
        return f"needs the label of each graded item, which {matrix.title} lacks"
    return None


def lack_of_confidence(matrix: AnswerMatrix, policy: type[Policy]) -> str | None:
    """The obstacle, if the policy chooses by confidence and some answers have none."""
    if not (policy.needs_confidence and (unrated := matrix.unrated_experts)):
        return None
    if not matrix.has_confidence:
        return f"needs confidences, which {matrix.title} lacks"
    return (
        f"needs a confidence in every answer, and {unrated[0]} answers without one in "
        f"{matrix.title}. Leave that expert out, or use the policy {DEFAULT_POLICY}"
    )


def _check_costs(matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings) -> None:
    if matrix.costs is None:
        has_budget = policy.needs_budget or settings.budget is not None
        if "budget" in policy.uses_settings and has_budget:
            raise MetasenseError(
                f"{policy.name} needs each expert's cost, and {matrix.title} has no cost column. "
                "Name one with --column cost=NAME, or give --costs A=1,B=5."
            )
    elif matrix.call_costs is not None:
        for name in matrix.experts:
            if math.isnan(matrix.costs[name]):
                raise MetasenseError(
                    f"{matrix.title}: the cost of {name} is empty in every row. Fill it in, with 0 "
                    "if its calls are free, or give every expert's cost with --costs A=1,B=5."
                )


def best_expert(matrix: AnswerMatrix, scored: Bools) -> int:
    """The place of the expert that is most often right on the scored items."""
    return int(matrix.correct.sum(axis=0, where=scored[:, None]).argmax())


def costs_paid(matrix: AnswerMatrix) -> Floats:
    """What each call costs, of shape (items, experts). NaN without costs."""
    usual = np.broadcast_to(cost_vector(matrix.experts, matrix.costs), matrix.correct.shape)
    if matrix.call_costs is None:
        return usual
    return np.where(np.isnan(matrix.call_costs), usual, matrix.call_costs)


def recorded_answer(matrix: AnswerMatrix, item: int, expert: int) -> CheckedAnswer:
    """All that the expert at this place said of this item. Its confidence is NaN if nothing."""
    cost = None if matrix.costs is None else float(matrix.costs[matrix.experts[expert]])
    if matrix.call_costs is not None and not math.isnan(matrix.call_costs[item, expert]):
        cost = float(matrix.call_costs[item, expert])
    confidence = float(matrix.confidence[item, expert])
    if matrix.unrated is not None and matrix.unrated[item, expert]:
        return CheckedAnswer(None, matrix.prediction_of(item, expert), cost=cost)
    if math.isnan(confidence):
        return CheckedAnswer(confidence, cost=cost)
    return CheckedAnswer(
        confidence,
        prediction=matrix.prediction_of(item, expert),
        probabilities=None
        if matrix.probabilities is None
        else matrix.probabilities[item, expert].copy(),
        score=None if matrix.score is None else float(matrix.score[item, expert]),
        cost=cost,
    )


# Each of the next functions gives a row of bindings.DECISION_FIELDS for each item.


def _in_hindsight(matrix: AnswerMatrix, policy: type[Hindsight], scored: Bools) -> Floats:
    answered = matrix.recorded
    wanted = policy.choose_all(answered, np.nan_to_num(matrix.correct), best_expert(matrix, scored))
    chosen = np.where(answered[np.arange(len(matrix)), wanted], wanted, -1)
    no_class, no_p_correct = np.full(len(matrix), -1), np.full(len(matrix), np.nan)
    cost = costs_paid(matrix)[np.arange(len(matrix)), wanted]
    return np.column_stack([chosen, no_class, no_p_correct, cost])


def _replay_played_items(
    matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings
) -> Floats:
    if policy.name not in POLICIES:
        replay = _replay_own_policy
    elif issubclass(policy, CompiledPolicy):
        replay = _replay_in_core
    else:
        replay = _replay_in_python
    played = played_items(matrix, policy)
    if played.all():
        return replay(matrix, policy, settings)
    # The burn-in ends at the same item as for every other policy.
    shorter = settings.model_copy(update={"burn_in": int(played[: settings.burn_in].sum())})
    decisions = np.tile([-1, -1, np.nan, np.nan], (len(matrix), 1))
    decisions[played] = replay(matrix.take(played), policy, shorter)
    return decisions


def _replay_in_core(matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings) -> Floats:
    engine = _engine(matrix, policy, settings)
    assert isinstance(engine.policy, CompiledPolicy)
    # The matrix's own windows saw every outcome at once, so they serve only runs that do.
    sees_all = settings.feedback != "chosen" and not settings.delay and settings.labelled == 1
    takes_windows = policy.default_feedback == "paper" and sees_all
    return replay_in_core(
        engine.compiled,
        engine.policy.compiled,
        settings.delay,
        answered=matrix.answered.astype(float),
        confidence=matrix.confidence,
        correct=matrix.correct,
        labelled=labelled_items(len(matrix), settings).astype(float),
        score=matrix.score,
        prediction=_predictions_for_core(matrix),
        probabilities=matrix.probabilities,
        label=matrix.label,
        cost=matrix.call_costs,
        meta_d=matrix.meta_d if takes_windows else None,
    )


def _predictions_for_core(matrix: AnswerMatrix) -> Floats | None:
    """The numbers that a live arbiter would give them."""
    if matrix.prediction is None or matrix.classes:
        return matrix.prediction
    hashes = np.array([*map(prediction_hash, matrix.names), np.nan])
    return hashes[np.nan_to_num(matrix.prediction, nan=-1).astype(np.intp)]


def _replay_own_policy(matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings) -> Floats:
    try:
        return _replay_in_python(matrix, policy, settings)
    except MetasenseError:
        raise
    except Exception:  # users' code may raise anything
        with blaming(f"The policy {policy.name}", Path(inspect.getfile(policy.select))):
            raise


def _replay_in_python(matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings) -> Floats:
    """The plain twin of core/replay.hpp."""
    engine = _engine(matrix, policy, settings)
    labelled = labelled_items(len(matrix), settings)
    places = {name: place for place, name in enumerate(matrix.experts)}
    waiting: deque[Item] = deque()
    decisions = []
    for row in range(len(matrix)):
        try:
            item = engine.begin(None if matrix.input is None else matrix.input[row])
        except MetasenseError as error:
            raise MetasenseError(f"{matrix.title}, item {matrix.items[row]}: {error}") from error
        while (expert := engine.next_expert(item)) is not None:
            engine.tell(item, expert, recorded_answer(matrix, row, places[expert]))
        engine.decide(item)
        decisions.append((item.record.chosen, item.record.answer, item.record.p_correct, item.cost))
        waiting.append(item)

        due = row - settings.delay
        if due >= 0:
            earlier = waiting.popleft()
            if labelled[due]:
                engine.learn(earlier, matrix.correct[due].tolist(), math.nan, matrix.label_of(due))
    return np.array(decisions, dtype=float)


def _engine(matrix: AnswerMatrix, policy: type[Policy], settings: RunSettings) -> Engine:
    costs = checked_costs(matrix.experts, matrix.costs)
    return Engine(
        policy, PolicySetup(matrix.experts, matrix.classes, costs, matrix.ratings, settings)
    )


def labelled_items(n_items: int, settings: RunSettings) -> Bools:
    """The items whose feedback comes at all."""
    return np.random.default_rng(settings.seed).random(n_items) < settings.labelled
