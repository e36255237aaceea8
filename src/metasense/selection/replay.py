"""Replay one policy on users' trials."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from metasense.errors import MetasenseError
from metasense.selection.abstention import MaxError
from metasense.selection.arbiter import taught_arbiter
from metasense.selection.policies import DEFAULT_POLICY, Hindsight, PolicyLike, policy_class
from metasense.selection.policy import Policy
from metasense.selection.runs import Run, abstained_items, best_expert
from metasense.selection.settings import RunSettings
from metasense.selection.sources import read_matrix
from metasense.selection.sweep import Sweep, sweep
from metasense.settings import settings_from
from metasense.trials.matrix import AnswerMatrix
from metasense.trials.options import Where, take_reading
from metasense.trials.reading import Source

_FRACTIONS = ("accuracy", "best_single", "oracle", "gain", "gain_lower", "gain_upper")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replay:
    """What one policy would have done. Accuracies are fractions of the scored items.

    Attributes:
        policy: Its name.
        feedback: What it learned from: "full", "chosen" or "paper".
        experts: Those that it chose among.
        best_expert: The most accurate of them, in hindsight.
        n_items: The scored items: those after the burn-in on which every expert is graded.
        accuracy: The policy's.
        best_single: That of `best_expert`.
        oracle: The share of items on which any expert is right.
        gain: `accuracy` less `best_single`. `gain_lower` and `gain_upper` are its 95% interval.
        cost: The policy's mean for an item, or None without costs.
        best_single_cost: That of `best_expert`.
        choices: A row for each item after the burn-in, scored or not: `item`, `chosen`,
            `prediction`, `p_correct`, `correct` and `cost`, and with `max_error`, `abstained`.
        warnings: What gaps in the answers mean for these figures.
        coverage: With `max_error`, the share of the scored items that were answered.
        error: The share of errors among those, or None if there were none to count.
        restarts: How often the rule of `max_error` wrote off its excess of errors.
        budget: The policy's, if it keeps to one.
    """

    policy: str
    feedback: str
    experts: tuple[str, ...]
    best_expert: str
    n_items: int
    accuracy: float
    best_single: float
    oracle: float
    gain: float
    gain_lower: float
    gain_upper: float
    cost: float | None
    best_single_cost: float | None
    choices: pd.DataFrame = field(repr=False, compare=False)
    warnings: tuple[str, ...] = ()
    coverage: float | None = None
    error: float | None = None
    restarts: int | None = None
    budget: float | None = None


def replay_trials(
    source: Source,
    *,
    experts: Sequence[str] | None = None,
    policy: PolicyLike = DEFAULT_POLICY,
    costs: Mapping[str, float] | None = None,
    classes: Sequence[str | int] = (),
    columns: Mapping[str, str] | None = None,
    where: Where | None = None,
    max_error: float | None = None,
    save: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Replay:
    """Make the choices that an `Arbiter` would have made on recorded answers, and score them.

    Args:
        source: A `Trials`, or what `read_trials` takes. It needs items, experts and outcomes.
        experts: Those to choose among. All by default.
        policy: A built-in policy's name, or a subclass of `Policy`.
        costs: The cost of a call to each expert, in place of a cost column.
        classes: As for `read_trials`, as are `columns` and `where`.
        max_error: Abstain so as to hold the error among the answers given to this share.
        save: A file for the arbiter that the replay taught, which `Arbiter.load` opens.
        **settings: Such as `burn_in`, `feedback`, `delay` and `budget`, which docs/selection.md
            lists, and the other keywords of `read_trials`.

    Returns:
        The policy's accuracy beside the best single expert's, and its choices.
    """
    reading = take_reading(settings)
    chosen_policy = policy_class(policy)
    options = settings_from(RunSettings, **settings)
    matrix = read_matrix(
        source, experts, costs, classes=classes, columns=columns, where=where, **reading
    )
    return replay(matrix, chosen_policy, options, max_error=max_error, save=save)[0]


def replay(
    matrix: AnswerMatrix,
    policy: PolicyLike,
    settings: RunSettings,
    *,
    max_error: float | None = None,
    save: str | os.PathLike[str] | None = None,
) -> tuple[Replay, Sweep]:
    """Play once, and give the result both as a replay and as a sweep of one row."""
    policy = policy_class(policy)
    rule = None if max_error is None else MaxError(max_error)
    if issubclass(policy, Hindsight) and (rule or save):
        raise MetasenseError(f"{policy.name} needs hindsight, so it cannot abstain or be saved.")
    if save and len(matrix) <= settings.burn_in:
        raise MetasenseError(
            f"{matrix.title} has {len(matrix):,} items, and the burn-in leaves none to score. "
            "Shorten it, or to learn from every answer, use Arbiter.teach in Python."
        )
    found = sweep(matrix, ["all"], [policy], {}, settings, seeds=1, keep_runs=True)
    ((run,),) = found.runs.values()
    row = found.table.iloc[0]
    has_costs = matrix.costs is not None
    fractions: dict[str, Any] = {name: float(row[name]) for name in _FRACTIONS}
    result = Replay(
        policy=policy.name,
        feedback=settings.feedback or policy.default_feedback,
        experts=matrix.experts,
        best_expert=matrix.experts[best_expert(matrix, matrix.scored(settings.burn_in))],
        n_items=int(row["n_items"]),
        **fractions,
        cost=float(row["cost"]) if has_costs else None,
        best_single_cost=float(row["best_single_cost"]) if has_costs else None,
        choices=choices_of(run, matrix).iloc[settings.burn_in :].reset_index(drop=True),
        warnings=found.warnings,
        budget=settings.budget if "budget" in policy.uses_settings else None,
    )
    if rule:
        result = _with_abstentions(result, rule, run, matrix, policy, settings)
    if save:
        taught_arbiter(matrix, policy, settings, max_error).save(save)
    return result, found


def _with_abstentions(
    result: Replay,
    rule: MaxError,
    run: Run,
    matrix: AnswerMatrix,
    policy: type[Policy],
    settings: RunSettings,
) -> Replay:
    abstained = abstained_items(rule, run, matrix, policy, settings)
    scored = matrix.scored(settings.burn_in)
    outcomes = run.correct[scored & ~abstained]
    error = float(1 - outcomes.mean()) if len(outcomes) else None
    if error is not None and error > rule.target:
        log.warning(
            "The error is %.2f%%, above the target of %g%%. The rule bounds the errors among "
            "labelled answers, and allows %d more than the target, or more if labels come late.",
            *(100 * error, 100 * rule.target, rule.MOST_EXCESS),
        )
    return replace(
        result,
        choices=result.choices.assign(abstained=abstained[settings.burn_in :]),
        coverage=len(outcomes) / int(scored.sum()),
        error=error,
        restarts=rule.restarts,
    )


def choices_of(run: Run, matrix: AnswerMatrix) -> pd.DataFrame:
    """A row for each item, with names in place of places."""
    answers = np.nan_to_num(run.answer, nan=-1).astype(int)
    columns = {
        "item": matrix.items,
        "chosen": pd.Categorical.from_codes(run.chosen, matrix.experts).astype("str"),
        "prediction": pd.Categorical.from_codes(answers, matrix.names).astype("str"),
        "p_correct": run.p_correct,
        "correct": pd.array(run.correct, dtype="Float64" if matrix.has_quality else "boolean"),
        "cost": run.cost,
    }
    return pd.DataFrame(columns)
