"""Cheaper alternatives to what the report advises, in words."""

from collections.abc import Mapping, Sequence

import pandas as pd

from metasense.report.cost_baselines import CostBaselines
from metasense.report.expert_results import ExpertResult
from metasense.report.selection_results import SelectionResults, gain_in
from metasense.report.tabular import printable
from metasense.report.wording import amount, percent, points, sentences
from metasense.trials.table import Trials

# One choice is cheaper than another if it costs at most this share of it, or much cheaper.
CHEAPER, _MUCH_CHEAPER = 0.9, 0.5
_ACCEPTED_LOSS = 0.01  # of accuracy, for the sake of a cheaper cascade


def unit_of_costs(trials: Trials, costs: Mapping[str, float] | None) -> str:
    """A user's costs come without a unit, so the most that can be said is where they came from."""
    column = trials.roles.get("cost")
    if costs is None and column:
        return f"the unit of the column “{printable(column)}”"
    return "the unit that you gave them in"


def cheaper_than_pool(
    selection: SelectionResults, experts: Sequence[ExpertResult], cost: float, gain: float
) -> str:
    """The cheapest cascade that keeps about this gain, or else is as good as the best expert."""
    runs = _useful_cascades(selection, experts, cost)
    if runs is None:
        return ""
    as_good = runs[runs["gain_lower"] > -_ACCEPTED_LOSS]
    keeping_gain = as_good[as_good["gain"] > gain - _ACCEPTED_LOSS]
    offered = _cheapest(keeping_gain) or _cheapest(as_good) or _trade_offs(runs, cost)
    return _in_words(offered, selection, selection.best)


def cheaper_than_expert(
    selection: SelectionResults | str, experts: Sequence[ExpertResult], advised: ExpertResult
) -> str:
    """The cheapest cascade that is as good, or else what cascades and a cheap expert give up."""
    assert advised.cost is not None
    alone = _cheap_expert(experts, advised.cost)
    if isinstance(selection, str) or advised.name not in selection.matrix.experts:
        return alone
    runs = _useful_cascades(selection, experts, advised.cost)
    if runs is None:
        return alone
    # The gains are over the best expert, who may be another.
    shortfall = runs["best_single"] - selection.accuracy_alone(advised.name, selection.scored)
    if offered := _cheapest(runs[runs["gain_lower"] + shortfall > -_ACCEPTED_LOSS]):
        return _in_words(offered, selection, advised.name)
    trade_offs = _in_words(_trade_offs(runs, advised.cost), selection, advised.name)
    return sentences(trade_offs, _cheap_expert(experts, advised.cost, opening="Or"))


def _useful_cascades(
    selection: SelectionResults, experts: Sequence[ExpertResult], cost: float
) -> pd.DataFrame | None:
    """Those that cost less than this, and beat each expert at their price. None if none do."""
    # Beside such an expert, a cascade can save by missing a rare class, at little loss of accuracy.
    has_trivial = any(_is_trivial(e) for e in experts if e.name in selection.matrix.experts)
    if selection.cascade is None or has_trivial:
        return None
    runs = selection.cascade
    is_useful = (runs["policy"] == "cascade") & (runs["cost"] < CHEAPER * cost)
    for own_cost, accuracy in CostBaselines.of(selection.matrix, selection.scored).alone().values():
        is_dearer = CHEAPER * own_cost > runs["cost"]
        is_useful &= is_dearer | (runs["accuracy"] > accuracy + _ACCEPTED_LOSS)
    return runs[is_useful] if is_useful.any() else None


def _cheapest(runs: pd.DataFrame) -> list[pd.Series]:
    return [row for _, row in runs.nsmallest(1, "cost").iterrows()]


def _trade_offs(runs: pd.DataFrame, cost: float) -> list[pd.Series]:
    """The most accurate, and the most accurate of those that cost much less."""
    parts = (runs, runs[runs["cost"] < _MUCH_CHEAPER * cost])
    best = dict.fromkeys(part["accuracy"].idxmax() for part in parts if len(part))
    return [runs.loc[label] for label in best]


def _in_words(rows: Sequence[pd.Series], selection: SelectionResults, rival: str) -> str:
    found: list[str] = []
    for row in rows:
        budget = f"a budget of {amount(row['budget'])}"
        subject = f"With {budget} it" if found else f"To pay less, the cascade policy with {budget}"
        if rival == selection.best:
            comparison = f"{points(gain_in(row))} over {rival} alone"
        else:
            accuracy = selection.accuracy_alone(rival, selection.scored)
            comparison = f"against {accuracy:.1%} for {rival} alone on the same items"
        found.append(
            f"{subject} costs {amount(row['cost'])} an item and is right on "
            f"{row['accuracy']:.1%}, {comparison}."
        )
    return sentences(*found)


def _cheap_expert(
    experts: Sequence[ExpertResult], cost: float, opening: str = "To pay less,"
) -> str:
    """The most accurate of those that cost much less, and do more than give the commonest label."""
    for expert in experts:
        if _is_trivial(expert):
            continue
        if expert.cost is not None and expert.cost < _MUCH_CHEAPER * cost:
            return (
                f"{opening} {expert} costs {amount(expert.cost)} and is right on "
                f"{percent(expert.accuracy)} of its own trials."
            )
    return ""


def _is_trivial(expert: ExpertResult) -> bool:
    return expert.balance is not None and expert.balance.is_trivial
