"""The report's last finding: which expert or pool to use, at what threshold and at what cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from metasense.arrays import Bools
from metasense.report.class_balance import ClassBalance, class_balance
from metasense.report.cost_advice import cheaper_than_expert, cheaper_than_pool
from metasense.report.drift import clear_changes
from metasense.report.expert_choice import Choice, choose_expert
from metasense.report.expert_results import ExpertResult, with_unrated_last
from metasense.report.findings import hidden_by_accuracy
from metasense.report.rankings import Ranking
from metasense.report.selection_results import SelectionResults
from metasense.report.shared_items import logged_cascade, untypical_replay
from metasense.report.threshold_advice import (
    confidence_rule,
    held_out_outcome,
    never_accepted,
    probability_rule,
    why_no_threshold,
)
from metasense.report.thresholds import ADVICE_LEVEL, Thresholds, find_thresholds
from metasense.report.wording import Finding, amount, listed, points, sentences
from metasense.selection.policies import DEFAULT_POLICY
from metasense.stats.estimates import Estimate
from metasense.trials.roles import column_key
from metasense.trials.table import Trials

_QUESTION = "What should you do?"
_PEOPLE_COLUMNS = ("sub", "participant", "observer")
_MODEL_COLUMNS = ("expert", "model")
_POOL_VERBS = {DEFAULT_POLICY: "Select among", "fusion": "Fuse"}
_UNPROVEN_POOL = "Combining the experts may do better, but it takes more items to be sure of that."


@dataclass(frozen=True)
class Recommendation:
    """The finding, and the thresholds of whatever it advises or takes as an example."""

    finding: Finding
    subject: str = ""  # whose thresholds they are
    thresholds: Thresholds | None = None
    rules: tuple[str, ...] = ()  # each of `thresholds.tried` in words


def decide(
    trials: Trials,
    experts: Sequence[ExpertResult],
    by_accuracy: Ranking,
    selection: SelectionResults | str,
    cost_unit: str,
) -> Recommendation:
    """Advise a pool if it clearly beats the best single expert, and else the best of those."""
    if _are_people(trials):
        detail = (
            "They seem to be participants, and one who leads in a study may only have had luck or "
            "an easier setting. To describe the group or to compare conditions, use "
            "metasense metad --method bayes."
        )
        return _no_choice("Choose none: these are people in a study.", detail)
    if len(by_accuracy.leader.group.key) > 1:
        detail = "Groups are no alternatives to choose from. Leave out --by, or use --where."
        return _no_choice("Decide for one group at a time.", detail)
    if by_accuracy.on_other_items:
        detail = (
            f"{by_accuracy.leader} has too few or no shared items with "
            f"{listed(by_accuracy.on_other_items)}. Have them answer the same items."
        )
        return _no_choice("The data support no choice.", detail)
    gains = _pool_gains(selection)
    gaining = [policy for policy, gain in gains.items() if gain.lower > 0]
    clear = [policy for policy in gaining if gains[policy].is_surely_positive(ADVICE_LEVEL)]
    if clear:
        assert not isinstance(selection, str)
        advice = _use_pool(selection, experts, max(clear, key=lambda policy: gains[policy].value))
        caution = untypical_replay(experts, selection.matrix.experts)
    else:
        advice = _use_expert(trials, choose_expert(by_accuracy, experts), experts, selection)
        caution = _UNPROVEN_POOL if gaining else ""
    has_costs = any(expert.cost is not None for expert in experts)
    unit = f"Costs are in {cost_unit}." if has_costs else ""
    detail = sentences(advice.finding.detail, unit, caution, logged_cascade(experts))
    return replace(advice, finding=replace(advice.finding, detail=detail))


def _pool_gains(selection: SelectionResults | str) -> dict[str, Estimate]:
    """Over the best single expert, of each policy that may be advised."""
    if isinstance(selection, str):
        return {}
    return {policy: selection.gain(policy) for policy in _POOL_VERBS if policy in selection.runs}


def _no_choice(answer: str, detail: str) -> Recommendation:
    return Recommendation(Finding(_QUESTION, answer, detail))


def _are_people(trials: Trials) -> bool:
    column = column_key(trials.roles.get("expert", ""))
    is_lab_file = "stimulus" in trials.roles and not column.startswith(_MODEL_COLUMNS)
    return is_lab_file or column.startswith(_PEOPLE_COLUMNS)


def _use_expert(
    trials: Trials,
    choice: Choice,
    experts: Sequence[ExpertResult],
    selection: SelectionResults | str,
) -> Recommendation:
    expert, group = choice.expert, with_unrated_last(choice.expert.group)
    thresholds = find_thresholds(group.confidence, group.correct, group.items)
    rules = (
        {each: confidence_rule(trials, each.confidence) for each in thresholds.tried}
        if thresholds
        else {}
    )
    answer = f"{choice.advice}."
    detail = [choice.reason, hidden_by_accuracy(choice.equals or [expert])]
    is_advised = not choice.equals
    if is_advised and expert.balance and expert.balance.is_trivial:
        answer, is_advised = _trivial(expert, expert.balance), False
        if len(experts) > 1:
            detail[0] = f"The choice would be {expert}. {choice.reason}"
            detail.append(_best_on_rarer_classes(experts))
    if not expert.has_confidence:
        detail.append("With no confidences, there is no threshold to set.")
    elif thresholds and thresholds.advised:
        rule = rules[thresholds.advised]
        if not is_advised:
            detail.append(f"If you take {expert}, accept its answer when {rule}.")
        elif len(experts) == 1:
            answer = f"Accept an answer only when {rule}."
        else:
            answer = f"{choice.advice}, and accept its answer when {rule}."
        if len(expert.group.correct) < len(group.correct):
            detail.append("An answer without a confidence counts as declined.")
        detail.append(held_out_outcome(thresholds))
        detail.append(never_accepted(trials, group, thresholds.advised.confidence))
        if any(changed is expert for changed, _ in clear_changes(experts)):
            detail.append("Its answers changed along the rows, so check this on new items.")
    else:
        detail.append(why_no_threshold(thresholds))
    if expert.cost is not None and not choice.equals:
        detail.append(f"An answer costs {amount(expert.cost)}.")
        detail.append(cheaper_than_expert(selection, experts, expert))
    finding = Finding(_QUESTION, answer, sentences(*detail))
    return Recommendation(finding, str(expert), thresholds, tuple(rules.values()))


def _use_pool(
    selection: SelectionResults, experts: Sequence[ExpertResult], policy: str
) -> Recommendation:
    run, row, pool = selection.runs[policy], selection.table.loc[policy], selection.matrix.experts
    correct = run.correct[selection.scored] == 1
    confidence = np.nan_to_num(run.p_correct[selection.scored], nan=-np.inf)
    thresholds = find_thresholds(confidence, correct, None)
    rules = {
        each: probability_rule(each.confidence) for each in (thresholds.tried if thresholds else [])
    }
    answer = f"{_POOL_VERBS[policy]} {listed(pool)} with the {policy} policy"
    detail = [
        f"It is right on {row['accuracy']:.1%} of the items that all of them answered, "
        f"{points(selection.gain(policy))} over {selection.best} alone. "
        "It needs to be told the outcomes as it goes."
    ]
    if thresholds and thresholds.advised:
        answer += f", and accept its answer when {rules[thresholds.advised]}"
        setting = f"abstain_below={thresholds.advised.confidence:.12g}"
        detail += [f"In an Arbiter, that threshold is {setting}.", held_out_outcome(thresholds)]
    else:
        detail.append(why_no_threshold(thresholds))
    answer += "."
    if balance := _pool_balance(selection, correct):
        detail.insert(1, balance.in_words("The pool"))
        if balance.is_trivial:
            detail.insert(0, f"The choice would be this: {answer}")
            answer = _trivial("the pool", balance)
    if np.isfinite(row["cost"]):
        detail.append(
            f"An item costs {amount(row['cost'])}, against {amount(row['best_single_cost'])} for "
            f"{selection.best} alone."
        )
        detail.append(cheaper_than_pool(selection, experts, row["cost"], row["gain"]))
    finding = Finding(_QUESTION, answer, sentences(*detail))
    return Recommendation(finding, f"the {policy} policy", thresholds, tuple(rules.values()))


def _pool_balance(selection: SelectionResults, correct: Bools) -> ClassBalance | None:
    matrix = selection.matrix
    if matrix.label is None:
        return None
    label = np.nan_to_num(matrix.label[selection.scored], nan=-1).astype(np.intp)
    return class_balance(correct, label, matrix.names, None)


def _trivial(subject: object, balance: ClassBalance) -> str:
    if balance.lead.value > 0:
        return f"Do not rely on {subject} yet: it is {balance.verdict}."
    return f"Do not go by accuracy: {subject} is {balance.verdict}."


def _best_on_rarer_classes(experts: Sequence[ExpertResult]) -> str:
    """The one to look at where accuracy favours an expert that ignores those classes."""
    balances = {expert: expert.balance for expert in experts if expert.balance}
    able = [expert for expert, balance in balances.items() if balance.tells_classes_apart]
    if not able:
        return ""
    best = max(able, key=lambda expert: balances[expert].on_others.value)
    return f"If the other classes matter, consider {best}: it {balances[best].skill}."
