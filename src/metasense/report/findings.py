"""The report's findings, in plain words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metasense.report.expert_results import ExpertResult
from metasense.report.rankings import Comparison, Ranking
from metasense.report.selection_results import SelectionResults
from metasense.report.shared_items import untypical_replay
from metasense.report.wording import (
    CANNOT_TELL,
    Finding,
    listed,
    number,
    percent,
    points,
    sentences,
)
from metasense.selection.policies import DEFAULT_POLICY
from metasense.stats.estimates import Estimate
from metasense.trials.table import Trials

NO_CONFIDENCE = "No graded answer has a confidence."
# From this share of answers at one confidence, ties are why meta-d′ and AUROC disagree.
_HEAVILY_TIED = 0.5
_LONGEST_RATING_SCALE = 20  # that no one would take for percentages
_MOST_DESCRIBED = 2  # experts whose accuracy hides something
_ONLY_ONE = "There is only one expert"
# Why a fit is empty, by the first of these flags that it has.
_EMPTY_FITS = {
    "no_errors": "makes no error",
    "all_wrong": "is never right",
    "one_stimulus": "met only one of the two classes",
    "one_response": "always gives the same answer",
    "all_tied": "always gives the same confidence",
    "d_prime_near_zero": "hardly tells the two classes apart",
}


def most_accurate(experts: Sequence[ExpertResult], ranking: Ranking) -> Finding:
    leader = ranking.leader
    n_trials = len(leader.group.outcomes)
    trials = f"{n_trials:,} trials"
    if leader.accuracy.items is not None and len(leader.accuracy.items) < n_trials:
        trials += f", which repeat {len(leader.accuracy.items):,} items"
    detail = [f"{leader} is right on {percent(leader.accuracy)} of its {trials}."]
    if ranking.comparisons:
        closest = ranking.comparisons[0]
        if closest.n_shared and not closest.same_items:
            detail.append(
                f"On the {closest.n_shared:,} items that it shares with {closest.rival}, it is "
                f"right on {closest.leader_value:.1%} against {closest.rival_value:.1%}: "
                f"{points(closest.lead)}."
            )
        else:
            detail.append(f"That is {points(closest.lead)} over {closest.rival}.")
    answer = _leader_in_words(ranking)
    if len(experts) == 1 and leader.is_named:
        detail.append("It is the only expert.")
    elif len(experts) == 1:
        answer = f"{_ONLY_ONE}."
    leader_first = list(dict.fromkeys([leader, *experts]))
    detail += [_unshared_items(ranking), hidden_by_accuracy(leader_first)]
    return Finding("Which is most accurate?", answer, sentences(*detail))


def hidden_by_accuracy(experts: Sequence[ExpertResult]) -> str:
    """Which are no better than the commonest label, or never get some class right."""
    balances = {expert: expert.balance for expert in experts if expert.balance}
    found = [expert for expert, balance in balances.items() if balance.in_words(expert)]
    detail = [balances[expert].in_words(expert) for expert in found[:_MOST_DESCRIBED]]
    others = [expert for expert in found[_MOST_DESCRIBED:] if balances[expert].is_worrying]
    if others:
        detail.append(
            "Also not clearly better than the commonest label, or never right on some class: "
            f"{listed(others)}."
        )
    return sentences(*detail)


def best_at_knowing(
    experts: Sequence[ExpertResult], by_meta_d: Ranking | None, by_auroc: Ranking | None
) -> Finding:
    question = "Which best knows when it is right?"
    if not any(expert.has_confidence for expert in experts):
        return Finding(question, CANNOT_TELL, NO_CONFIDENCE)
    if by_meta_d is None:
        return Finding(question, CANNOT_TELL, _why_unranked(experts))

    leader, n_ranked = by_meta_d.leader, len(by_meta_d.comparisons) + 1
    lead = _meta_d_lead(by_meta_d.comparisons[0]) if by_meta_d.comparisons else ""
    detail = [f"{leader} has a meta-d′ of {number(leader.fit.meta_d)}{lead}."]
    if np.isfinite(leader.auroc.value):
        detail.append(
            f"Of a right and a wrong answer, it is surer of the right one {leader.auroc.value:.0%} "
            "of the time, where chance is 50%."
        )
    untypical = [each for each in by_meta_d.comparisons if each.untypical]
    if len(experts) > 1 and len(untypical) == len(by_meta_d.comparisons):
        answer = CANNOT_TELL
    elif leader.fit.meta_d.is_positive(n_ranked):
        answer = _leader_in_words(by_meta_d)
        if len(experts) == 1 and not leader.is_named:
            answer = f"{_ONLY_ONE}, and it does know."
        detail += [_unshared_items(by_meta_d), _other_leader_by_auroc(leader, by_auroc)]
    else:
        answer = (
            "None that could be ranked clearly knows."
            if by_meta_d.unranked
            else "None clearly knows."
        )
        if leader.fit.meta_d.lower > 0:
            detail.append(f"Among {n_ranked:,} experts, chance alone could give one as much.")
    if leader.fit.flags:
        detail.append(f"The fit is flagged, so it may be far off: {', '.join(leader.fit.flags)}.")
    if untypical:
        detail.append(_why_not_compared(untypical[0]))
    detail.append(_why_unranked(by_meta_d.unranked))
    return Finding(question, answer, sentences(*detail))


def overconfident(trials: Trials, experts: Sequence[ExpertResult]) -> Finding:
    question = "Which is overconfident?"
    if not any(expert.has_confidence for expert in experts):
        return Finding(question, CANNOT_TELL, NO_CONFIDENCE)
    if not trials.is_probability:
        cause = "Only a probability can be too high, and these are ratings."
        if (
            trials.scale == "rating"
            and _LONGEST_RATING_SCALE < trials.frame["confidence"].max() <= 100
        ):
            cause += " If they are the chance of being right in percent, add --scale percent."
        return Finding(question, CANNOT_TELL, cause)

    gaps = {expert: expert.confidence_gap for expert in experts if expert.confidence_gap}
    ranked = sorted(gaps, key=lambda expert: -gaps[expert].value)
    clear = [expert for expert in ranked if _is_miscalibrated(expert, gaps[expert], len(gaps))]
    over = [expert for expert in clear if gaps[expert].value > 0]
    under = [expert for expert in reversed(clear) if gaps[expert].value < 0]
    first = (over or ranked)[0]
    detail = sentences(
        f"{first} is {first.group.confidence.mean():.1%} sure on average and "
        f"{first.group.correct.mean():.1%} right, a gap of {points(gaps[first])}.",
        f"Underconfident: {listed(under)}." if under else "",
    )
    return Finding(question, sentences(f"{listed(over)}.") if over else "None, clearly.", detail)


def selection_gain(selection: SelectionResults | str, experts: Sequence[ExpertResult]) -> Finding:
    """A text says why selection could not be replayed."""
    question = "What would selecting among them gain?"
    if isinstance(selection, str):
        return Finding(question, CANNOT_TELL, selection)
    row, gain = selection.table.loc[DEFAULT_POLICY], selection.gain(DEFAULT_POLICY)
    # The best of many in hindsight has had luck, which no policy can match.
    loss = Estimate.symmetric(-gain.value, gain.se)
    if gain.lower > 0:
        answer = f"{100 * gain.value:.1f} points of accuracy."
    elif loss.is_positive(len(selection.matrix.experts)):
        answer = "It would lose accuracy."
    else:
        answer = "No clear gain."
    detail = [
        f"Choosing an expert for each item is right on {row['accuracy']:.1%} of "
        f"{row['n_items']:,} items, and {selection.best} alone on {row['best_single']:.1%}: "
        f"{points(gain)}.",
    ]
    if "highest_confidence" in selection.runs:
        surest = gain_points(selection, "highest_confidence")
        detail.append(f"Simply taking the surest gives {surest}.")
    if "fusion" in selection.runs:
        detail.append(f"Fusing their probabilities gives {gain_points(selection, 'fusion')}.")
    if (n_in_pool := len(selection.matrix.experts)) < len(experts):
        detail.append(f"The pool is the {n_in_pool} most accurate experts.")
    detail.append(_why_accuracies_differ(selection))
    detail.append(untypical_replay(experts, selection.matrix.experts))
    return Finding(question, answer, sentences(*detail))


def gain_points(selection: SelectionResults, policy: str) -> str:
    return number(selection.gain(policy), "+.1f", 100)


def _leader_in_words(ranking: Ranking) -> str:
    untypical = [each.rival for each in ranking.comparisons if each.untypical]
    tied = [expert for expert in ranking.tied if expert not in untypical]
    caveats = []
    if tied:
        caveats.append(f"not clearly ahead of {listed(tied)}")
    elif ranking.on_other_items:
        caveats.append(f"on other items than {listed(ranking.on_other_items)}")
    if not_compared := [*untypical, *ranking.unranked]:
        caveats.append(f"not compared with {listed(not_compared)}")
    but = f", but {', and '.join(caveats)}" if caveats else ""
    return sentences(f"{ranking.leader}{but}.")


def _why_unranked(experts: Sequence[ExpertResult]) -> str:
    described, others = experts[:_MOST_DESCRIBED], experts[_MOST_DESCRIBED:]
    rest = f"Nor could {listed(others)} be ranked." if others else ""
    return sentences(*map(_why_no_meta_d, described), rest)


def _why_no_meta_d(expert: ExpertResult) -> str:
    flags = expert.fit.flags
    if not expert.has_confidence:
        return f"{expert} gives no confidences, so it has no meta-d′."
    causes = [flag for flag in _EMPTY_FITS if flag in flags]
    if causes and np.isnan(expert.fit.meta_d.se):
        cause = f"{expert} {_EMPTY_FITS[causes[0]]} ({causes[0]})"
        if len(expert.group.correct) < len(expert.group.outcomes):
            cause = f"Where it gives a confidence, {cause}"
        return f"{cause}, so its meta-d′ cannot be estimated."
    state = f"flagged ({', '.join(flags)})" if flags else "empty"
    return f"{expert} could not be ranked, since its fit is {state}."


def _why_not_compared(comparison: Comparison) -> str:
    return (
        f"The {comparison.n_shared:,} items that it shares with {comparison.rival} are an "
        f"untypical part of the confidences of {comparison.untypical}, as when one expert is asked "
        "only where another is unsure. A part of its range hides how well an expert knows, so no "
        "lead is claimed. Have both answer a random sample of the items."
    )


def _unshared_items(ranking: Ranking) -> str:
    if not ranking.on_other_items:
        return ""
    return (
        f"It has too few or no shared items with {listed(ranking.on_other_items)}, so its own may "
        "only have been easier."
    )


def _meta_d_lead(closest: Comparison) -> str:
    if np.isnan(closest.lead.value):
        return ""
    lead = f", {number(closest.lead, '+.2f')} over {closest.rival}"
    if closest.n_shared and not closest.same_items:
        lead += f" on the {closest.n_shared:,} items that they share"
    return lead


def _other_leader_by_auroc(leader: ExpertResult, by_auroc: Ranking | None) -> str:
    """Say so if the type-2 AUROC has another leader than meta-d′, and why."""
    if by_auroc is None or by_auroc.leader is leader:
        return ""
    if any(each.untypical and each.rival is leader for each in by_auroc.comparisons):
        return ""
    other = by_auroc.leader
    fact = f"By type-2 AUROC, {other} leads instead, at {number(other.auroc)}."
    _, counts = np.unique(leader.group.score, return_counts=True)
    if (share_tied := counts.max() / counts.sum()) >= _HEAVILY_TIED:
        reason = (
            f"They differ because {leader} gives {share_tied:.0%} of its answers the same "
            "confidence. AUROC counts each tie as a coin toss, while meta-d′ extrapolates from "
            "the answers that differ. To set a threshold, go by AUROC."
        )
    elif other.fit.flags or np.isnan(other.fit.meta_d.se):
        reason = "They differ because its meta-d′ fit is flagged or empty."
    elif leader in by_auroc.tied:
        reason = "The two are too close for AUROC to tell apart."
    else:
        reason = (
            "They differ because meta-d′ fits normal evidence to a few levels of confidence, "
            "while AUROC ranks the answers as they are. To set a threshold, go by AUROC."
        )
    return f"{fact} {reason}"


def _is_miscalibrated(expert: ExpertResult, gap: Estimate, n_experts: int) -> bool:
    """The test takes at least the spread that a calibrated expert's outcomes would have.

    Otherwise, one that is 99% sure and happens to make no error would seem underconfident.
    """
    confidence = expert.group.confidence
    variance_seen = np.var(confidence - expert.group.correct)
    variance_if_calibrated = np.mean(confidence * (1 - confidence))
    se = gap.se
    if variance_seen < np.finfo(float).eps:
        se = np.sqrt(variance_if_calibrated / (gap.df + 1))
    elif variance_seen < variance_if_calibrated:
        se *= np.sqrt(variance_if_calibrated / variance_seen)
    size = replace(gap, value=abs(gap.value), se=se)
    return size.is_positive(n_experts)


def _why_accuracies_differ(selection: SelectionResults) -> str:
    """Between the best expert's accuracy on the scored items, and on all of its own."""
    best, scored = selection.best, selection.scored
    overall = f"{selection.accuracy_alone(best, np.ones_like(scored)):.1%}"
    if overall == f"{selection.accuracy_alone(best, scored):.1%}":
        return ""
    in_burn_in = np.arange(len(scored)) < selection.burn_in
    incomplete = ~scored & ~in_burn_in
    left_out = [
        (in_burn_in, f"the first {selection.burn_in:,} items, which only teach (the burn-in)"),
        (incomplete, f"{incomplete.sum():,} items that not every expert answered"),
    ]
    reasons = [
        f"{description}, where it is right on {accuracy:.1%}"
        for items, description in left_out
        if not np.isnan(accuracy := selection.accuracy_alone(best, items))
    ]
    return f"Overall, {best} has {overall}: the replay leaves out {', and '.join(reasons)}."
