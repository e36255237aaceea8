"""`metasense journal`"""

import logging
from argparse import Namespace
from contextlib import closing

import pandas as pd

from metasense.endpoints.trial_file import check_trial_file, write_trial_file
from metasense.errors import MetasenseError
from metasense.gateway.export import as_trials, read_journal
from metasense.gateway.journal import Journal
from metasense.gateway.state import State, own_classes

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if not (arguments.out or arguments.save):
        raise MetasenseError("Give --out for the trials, or --save for the arbiter.")
    if arguments.out:
        check_trial_file(arguments.out, None)
        table = read_journal(arguments.state)
        trials = as_trials(table)
        if trials.empty:
            raise MetasenseError("The journal has no decisions yet.")
        write_trial_file(trials, arguments.out)
        _warn_of_selection(trials)
        if table.classes:
            log.info("The probabilities are of --classes %s", ",".join(table.classes))
        outcomes = trials["quality" if "quality" in trials else "correct"]
        print(
            f"{trials['item'].nunique():,} items are in {arguments.out}, with {len(trials):,} "
            f"answers, of which {outcomes.count():,} have an outcome."
        )
    if arguments.save:
        classes = own_classes(arguments.policy, arguments.abstention)
        with closing(Journal(arguments.state)) as journal, journal.reading():
            state = State(journal, classes)
        if not state.totals.arbiter_at:
            raise MetasenseError(f"{journal.title} has no arbiter yet.")
        state.arbiter.save(arguments.save)
        n_items = state.totals.feedback
        print(f"The arbiter is in {arguments.save}, after the feedback on {n_items:,} items.")


def _warn_of_selection(trials: pd.DataFrame) -> None:
    graded = trials.dropna(subset="quality" if "quality" in trials else "correct")
    counts = graded.groupby("item")["expert"].count()
    n_partial = int((counts < trials["expert"].nunique()).sum())
    if n_partial:
        log.warning(
            "On %s of %s items with feedback, not every expert has an outcome. The arbiter chose "
            "who ran on those, so the experts' accuracies there cannot be compared.",
            f"{n_partial:,}",
            f"{len(counts):,}",
        )
