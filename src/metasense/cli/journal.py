"""`metasense journal`"""

import logging
import math
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.endpoints.trial_file import check_trial_file, write_trial_file
from metasense.errors import MetasenseError
from metasense.files import strict_json
from metasense.gateway.export import JournalTable, as_trials, read_journal
from metasense.gateway.journal import Journal
from metasense.gateway.state import State, own_classes
from metasense.gateway.summary import summary_of
from metasense.report.tabular import printable

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if arguments.out:
        check_trial_file(arguments.out, None)
    if arguments.save:
        _save_arbiter(arguments)
        if not (arguments.out or arguments.json):
            return
    table = read_journal(arguments.state)
    if table.frame.empty:
        raise MetasenseError("The journal has no decisions yet.")
    if arguments.out:
        _write_trials(table, arguments.out)
    summary = summary_of(table)
    print(strict_json(summary) if arguments.json else "\n".join(_sentences(summary)))


def _save_arbiter(arguments: Namespace) -> None:
    classes = own_classes(arguments.policy, arguments.abstention)
    with closing(Journal(arguments.state)) as journal, journal.reading():
        state = State(journal, classes)
    if not state.totals.arbiter_at:
        raise MetasenseError(f"{journal.title} has no arbiter yet.")
    state.arbiter.save(arguments.save)
    n_items = f"{state.totals.feedback:,}"
    log.info("The arbiter is in %s, after the feedback on %s items.", arguments.save, n_items)


def _write_trials(table: JournalTable, out: Path) -> None:
    trials = as_trials(table)
    write_trial_file(trials, out)
    log.info("%s items are in %s.", f"{trials['item'].nunique():,}", out)
    if table.classes:
        log.info("The probabilities are of --classes %s", ",".join(table.classes))
    if "quality" in trials:
        log.warning(
            "Some feedback is a mark between 0 and 1, so `replay` reads this, and not `report`."
        )
    _warn_of_selection(table.frame)


def _warn_of_selection(rows: pd.DataFrame) -> None:
    counts = rows.dropna(subset="correct").groupby("item")["expert"].count()
    if n_partial := int((counts < rows["expert"].nunique()).sum()):
        log.warning(
            "On %s of %s items with feedback, not every expert has an outcome. The arbiter chose "
            "who ran on those, so the experts' accuracies there cannot be compared.",
            f"{n_partial:,}",
            f"{len(counts):,}",
        )


def _sentences(summary: dict[str, Any]) -> list[str]:
    def share(name: str) -> str:
        return "{value:.1%} [{lower:.1%}, {upper:.1%}] of {n:,}".format(**summary[name])

    lines = [f"It gave an answer in {share('coverage')} decisions, and abstained in the rest."]
    if chosen := [f"{printable(name)} on {n:,}" for name, n in summary["chosen"].items()]:
        lines.append(f"It chose {', '.join(chosen)}.")
    if summary["unanswered"]:
        lines.append(f"{summary['unanswered']:,} chats got no answer from any expert.")
    if not math.isnan(summary["mean_cost"]):
        budget = f", on a budget of {summary['budget']:.3g}" if summary["budget"] else ""
        lines.append(f"A decision cost {summary['mean_cost']:.3g} on average{budget}.")
    if summary["dollars"]:
        lines.append(f"The endpoints' prices add up to ${summary['dollars']:.4g}.")
    if not summary["accuracy"]:
        return [*lines, "No decision has feedback yet."]
    lines.append(f"It was right on {share('accuracy')} decisions with feedback.")
    if stated := summary["accuracy_with_p_correct"]:
        lines.append(
            f"Its mean p_correct was {summary['mean_p_correct']:.1%}, where it was right on "
            f"{stated['value']:.1%}."
        )
    if summary["error"]:
        promise = f", for a promise of {summary['max_error']:.1%}" if summary["max_error"] else ""
        lines.append(f"It was wrong on {share('error')} answers given with feedback{promise}.")
    if summary["graded"] < summary["decisions"]:
        lines.append("These hold for the other decisions only if the feedback is a fair sample.")
    return lines
