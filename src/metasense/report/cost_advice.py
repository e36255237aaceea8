"""Cheaper alternatives to what the report advises, in words."""

from collections.abc import Mapping, Sequence

from metasense.report.expert_results import ExpertResult
from metasense.report.selection_results import SelectionResults, gain_in
from metasense.report.tabular import printable
from metasense.report.wording import amount, percent, points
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


def cheap_cascade(selection: SelectionResults | str, cost: float, gain: float) -> str:
    """The cheapest cascade that keeps about this gain, or else is as good as the best expert."""
    if isinstance(selection, str) or selection.cascade is None:
        return ""
    runs = selection.cascade
    is_good = (runs["policy"] == "cascade") & (runs["gain_lower"] > -_ACCEPTED_LOSS)
    runs = runs[is_good & (runs["cost"] < CHEAPER * cost)]
    if runs.empty:
        return ""
    if (keeps_gain := runs["gain"] > gain - _ACCEPTED_LOSS).any():
        runs = runs[keeps_gain]
    row = runs.loc[runs["cost"].idxmin()]
    return (
        f"To pay less, the cascade policy with a budget of {amount(row['budget'])} costs "
        f"{amount(row['cost'])} an item and is right on {row['accuracy']:.1%}, "
        f"{points(gain_in(row))} over {selection.best} alone."
    )


def cheap_expert(experts: Sequence[ExpertResult], cost: float) -> str:
    """The most accurate of those that cost much less, and do more than give the commonest label."""
    for expert in experts:
        if expert.balance and expert.balance.is_trivial:
            continue
        if expert.cost is not None and expert.cost < _MUCH_CHEAPER * cost:
            return (
                f"To pay less, {expert} costs {amount(expert.cost)} and is right on "
                f"{percent(expert.accuracy)} of its own trials."
            )
    return ""
