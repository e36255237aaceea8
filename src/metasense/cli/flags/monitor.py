"""The flags of `metasense monitor`."""

import argparse
from typing import get_args

from metasense.cli.flags.values import list_of, name_and_value, optional_group
from metasense.trials.options import Scale


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inbox", nargs="?", help="the folder that files of traffic and labels arrive in")
    add("--journal", metavar="STATE", help="a gateway's state folder or PostgreSQL URL")
    add("--journal-env", metavar="NAME", help="an environment variable that holds that")
    add("--state", default="monitor", metavar="DIR", help="the monitor's own; monitor by default")
    add("--json", action="store_true", help="print strict JSON")

    add = optional_group(parser, "estimates and events")
    add("--max-error", type=float, metavar="E", help="the promise; by default the journal's")
    add("--budget", type=float, metavar="B", help="of an item; by default the journal's")
    add("--burn-in", type=int, metavar="N", help="the first items, which the budget spares")
    add("--estimate-window", type=int, metavar="N", help="the items that an estimate is of")
    add("--reference-items", type=int, metavar="N", help="the labels that it learns from")
    add("--window", type=int, metavar="N", help="the trials in a window of meta-d′")
    add("--update-every", type=int, metavar="N", help="the items between two tests")
    add("--significance", type=float, metavar="P", help="the p-value that raises an event")

    add = optional_group(parser, "files")
    add("--item-ids", choices=["auto", "global", "per-file"], help="where an id means one item")
    add("--order-by", metavar="COL", help="the column that gives the order of rows and files")
    add("--settle-seconds", type=float, default=0.0, metavar="S", help="newer files wait")
    add(
        "--column",
        action="append",
        dest="columns",
        type=name_and_value,
        metavar="ROLE=COL",
        help="as in confidence=Rating",
    )
    add("--scale", choices=get_args(Scale), help="what the confidence column holds")
    add("--missing", type=list_of(str), metavar="V,V", help="codes for no confidence")
    add("--stimulus-split", type=float, metavar="X", help="a stimulus above X is S2, below it S1")
    add("--encoding", metavar="NAME", help="of a text file, such as cp932")
