"""`metasense calibration`"""

import logging
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from metasense.calibration.settings import CalibrationSettings
from metasense.calibration.table import calibration_table
from metasense.cli.flags.trials import trial_options
from metasense.cli.outputs import check_outputs
from metasense.files import strict_json, write_text
from metasense.measures.table import built_in, measures_named
from metasense.report.tabular import as_csv, for_terminal, with_intervals
from metasense.settings import settings_from
from metasense.trials.groups import Group
from metasense.trials.reading import read_trials
from metasense.trials.table import Trials

# The terminal has room for these out of "all". The JSON and the CSV have the rest.
_MAIN_MEASURES = ("accuracy", "brier", "ece", "auroc", "meta_d")
_ON_META_D = (
    "meta_d is the mirror model's, from confidence and correctness alone. For the two-choice\n"
    "model's, which suits two classes and may differ much, use metasense metad."
)
log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    settings = settings_from(CalibrationSettings, bins=arguments.bins, seed=arguments.seed)
    asked = arguments.measures or ["all"]
    measures = measures_named(asked, bins=settings.bins)
    out = Path(arguments.out) if arguments.out else None
    if out:
        check_outputs([out / "calibration.csv"], arguments.file)
    trials = read_trials(arguments.file, by=arguments.by, **trial_options(arguments))
    groups = trials.groups(arguments.by)
    table = calibration_table(
        trials,
        groups,
        measures,
        intervals=not arguments.no_intervals,
        against=arguments.against,
        seed=settings.seed,
        max_error=arguments.max_error,
    )
    if arguments.json:
        print(strict_json(table.to_dict("records")))
    else:
        hidden = built_in().keys() - {*_MAIN_MEASURES, *asked}
        shown = [measure.name for measure in measures if measure.name not in hidden]
        _print(table, list(groups[0].key), shown, arguments.against)
        if arguments.max_error is not None:
            _print_thresholds(table, trials, list(groups[0].key), arguments.max_error)
        if "meta_d" in shown and _is_two_choice(trials):
            print(f"\n{_ON_META_D}")
    if out:
        write_text(out / "calibration.csv", as_csv(table))
        _plot(groups, trials.is_probability, settings.bins, out)
        log.info("The results are in %s.", out)


def _is_two_choice(trials: Trials) -> bool:
    """A lab's file may hold several tasks, each with its own two stimuli."""
    if "label" not in trials.frame:
        return False
    return trials.frame["label"].nunique() == 2 or "response" in trials.roles


def _print(table: pd.DataFrame, keys: list[str], measures: list[str], against: str | None) -> None:
    all_rated = table["n_graded"].equals(table["n_trials"])
    values = table[[*keys, "n_trials"] if all_rated else [*keys, "n_graded", "n_trials"]].copy()
    for name in measures:
        values[name] = with_intervals(table, name, ".3f")
    print(for_terminal(values))
    if against is None:
        return
    paired = table[table["n_paired"].notna()]
    differences = paired[keys].assign(n_paired=paired["n_paired"].astype(int))
    for name in measures:
        differences[f"{name}_difference"] = with_intervals(paired, f"{name}_difference", "+.3f")
    if "brier" in measures:
        differences["brier_p"] = paired["brier_p"]
    if len(differences):
        print(f"\n{for_terminal(differences)}")


def _print_thresholds(
    table: pd.DataFrame, trials: Trials, keys: list[str], max_error: float
) -> None:
    # With all its digits, since a rounded one would not have been tested.
    thresholds = ["none" if pd.isna(value) else repr(value) for value in table["threshold"]]
    shown = table[keys].assign(threshold=thresholds).join(table[["coverage", "error"]])
    print(f"\n{for_terminal(shown)}\n")
    side = "below" if trials.scale == "reversed" else "above"
    print(f"Answer only at the threshold or {side}. With 95% confidence, the error on new items")
    print(f"like these is then at most {max_error:g}.")
    if "none" in thresholds:
        print("Where there is none, the expert errs too often, or the items are too few to tell.")


def _plot(groups: Sequence[Group], is_probability: bool, bins: int, out: Path) -> None:
    from metasense.report.calibration import plot_reliability, plot_risk_coverage

    rated = {group.name: group for group in groups if len(group.correct)}
    if rated:
        plot_risk_coverage(rated, "Risk against coverage", out / "risk_coverage.png")
    if rated and is_probability:
        plot_reliability(rated, bins, "Reliability", out / "reliability.png")
