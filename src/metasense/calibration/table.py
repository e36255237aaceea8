"""The table of `metasense calibration`: the measures of each expert in a user's trials."""

import logging
from collections.abc import Mapping, Sequence
from typing import Unpack

import pandas as pd

from metasense.calibration.error_control import threshold_table
from metasense.calibration.settings import CalibrationSettings
from metasense.measures.groups import check_distinct, measure_groups
from metasense.measures.intervals import FEW_ITEMS
from metasense.measures.measure import Measure
from metasense.measures.table import DEFAULT_BINS, Measures, measures_named
from metasense.settings import settings_from
from metasense.trials.groups import Group, keys_of
from metasense.trials.options import Reading, Where
from metasense.trials.reading import Source, read_trials
from metasense.trials.table import Trials

log = logging.getLogger(__name__)


def calibrate_trials(
    trials: Source,
    *,
    by: str | Sequence[str] = (),
    where: Where | None = None,
    columns: Mapping[str, str] | None = None,
    bins: int = DEFAULT_BINS,
    intervals: bool = True,
    against: str | None = None,
    seed: int = 0,
    measures: Measures = "all",
    max_error: float | None = None,
    **reading: Unpack[Reading],
) -> pd.DataFrame:
    """Measure how well each expert's confidences match its outcomes.

    Args:
        trials: A file, a DataFrame, a list of them, or `Trials`.
        by: Columns whose values are measured apart.
        where: Keeps only some rows, as in `read_trials`.
        columns: The file's column for a role, as in `{"confidence": "Rating"}`.
        bins: Of the ECE.
        intervals: Whether to give each measure's 95% interval.
        against: An expert to compare the others with, on the items that both answered.
        seed: Of the resampling.
        measures: Built-in names, "all", `FILE.py:NAME`, functions or `Measure` objects.
        max_error: Adds the lowest `threshold` of confidence from which the error is at most this,
            with 95% confidence, and its `coverage` and `error` on these trials. On a reversed
            scale, such as an entropy, it is the highest value that may be answered.
        reading: Further options of `read_trials`, such as `scale`.

    Returns:
        A row for each expert and each group of `by`. `n_graded` counts the answers with an outcome,
        over which the accuracy is, and `n_trials` those of them with a confidence, over which the
        other measures are. The columns of `measure_groups` follow.
    """
    settings = settings_from(CalibrationSettings, bins=bins, seed=seed)
    chosen = measures_named(measures, bins=settings.bins)
    decoded = read_trials(trials, columns=columns, where=where, by=by, **reading)
    return calibration_table(
        decoded,
        decoded.groups(by),
        chosen,
        intervals=intervals,
        against=against,
        seed=settings.seed,
        max_error=max_error,
    )


def calibration_table(
    trials: Trials,
    groups: Sequence[Group],
    measures: Sequence[Measure],
    *,
    intervals: bool,
    against: str | None,
    seed: int,
    max_error: float | None = None,
) -> pd.DataFrame:
    """What `calibrate_trials` returns, from trials that are read already."""
    trials.require("outcome")
    if trials.scale is None:
        log.warning("If a column holds confidences, name it with --column confidence=NAME.")
    if intervals:
        _warn_of_few_items(groups)
    counts = pd.DataFrame(
        {
            "n_trials": [len(group.correct) for group in groups],
            "n_graded": [len(group.outcomes) for group in groups],
        }
    )
    found = measure_groups(
        trials, groups, measures, intervals=intervals, seed=seed, against=against
    )
    parts = [keys_of(groups), counts, found]
    if max_error is not None:
        parts.append(threshold_table(trials, groups, max_error, seed))
    table = pd.concat(parts, axis=1)
    check_distinct(list(table.columns))
    return table


def _warn_of_few_items(groups: Sequence[Group]) -> None:
    """Many rows can hide that there are few independent ones."""
    few = [group.name for group in groups if _repeats_few_items(group)]
    if few:
        who = few[0] if len(few) == 1 else f"{few[0]} and {len(few) - 1:,} more"
        log.warning(
            "The rows of %s repeat under %d items, so their intervals are rough.",
            who,
            FEW_ITEMS,
        )


def _repeats_few_items(group: Group) -> bool:
    if group.outcome_items is None:
        return False
    n_items = len(pd.unique(group.outcome_items))
    return n_items < min(FEW_ITEMS, len(group.outcomes))
