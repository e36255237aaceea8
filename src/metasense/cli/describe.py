"""`metasense describe`"""

import sys
import textwrap
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd

from metasense.cli.flags.trials import trial_options
from metasense.files import strict_json
from metasense.report.tabular import for_terminal, printable
from metasense.trials.groups import Group
from metasense.trials.reading import read_trials
from metasense.trials.table import Trials

_MOST_EXPERTS_SHOWN = 20


def run(arguments: Namespace) -> None:
    # The notes are this command's output, so they are not logged as well.
    trials = read_trials(arguments.file, by=arguments.by, **trial_options(arguments), quiet=True)
    facts, experts = trials.describe(), _by_expert(trials, arguments.by)
    if arguments.json:
        print(strict_json(facts | {"by_expert": experts.to_dict("records")}))
    else:
        for sentence in trials.account():
            print(textwrap.fill(printable(sentence), 100, subsequent_indent="  "))
        print(f"\n{for_terminal(experts[:_MOST_EXPERTS_SHOWN])}")
        if len(experts) > _MOST_EXPERTS_SHOWN:
            print(f"… and {len(experts) - _MOST_EXPERTS_SHOWN:,} more, which --json lists.")
        print("" if facts["warnings"] else "\nNothing looks wrong.", flush=True)
    for text in facts["warnings"]:
        print(f"warning: {printable(text)}", file=sys.stderr)


def _by_expert(trials: Trials, by: list[str]) -> pd.DataFrame:
    if trials.has_quality:
        # A group holds the rows that have a `correct`, but keeps only right or wrong of it.
        marks = trials.frame["quality"]
        groups = replace(trials, frame=trials.frame.assign(correct=marks)).groups(by)
        mean_marks = [marks.iloc[group.outcome_rows].mean() for group in groups]
        return _counts(groups).assign(accuracy=mean_marks)
    return _counts(trials.groups(by))


def _counts(groups: list[Group]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "expert": group.name,
            "n_rows": group.n_rows,
            "n_graded": len(group.outcomes),
            "n_trials": len(group.correct),
            "accuracy": group.accuracy,
            "mean_confidence": group.confidence.mean() if len(group.correct) else np.nan,
        }
        for group in groups
    )
