"""The flags of `metasense calibration`."""

import argparse

from metasense.cli.flags.trials import add_trial_flags
from metasense.cli.flags.values import REPEATED, list_of


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = add_trial_flags(parser)
    add("--by", **REPEATED, metavar="COL", help="score each value of this column apart")
    add = parser.add_argument
    add(
        "--measures",
        action="extend",
        type=list_of(str),
        metavar="A,B",
        help="built-in names, or FILE.py:NAME for your own; all by default",
    )
    add("--bins", type=int, default=15, metavar="N", help="of ECE; 15 by default")
    add("--against", metavar="EXPERT", help="give paired differences from this expert")
    add("--max-error", type=float, metavar="E", help="find a threshold that holds the error to E")
    add("--no-intervals", action="store_true", help="give the values alone")
    add("--seed", type=int, default=0, metavar="N", help="of the resampling")
    add("--out", metavar="DIR", help="write the table and figures there")
