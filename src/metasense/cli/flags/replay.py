"""The flags of `metasense replay`."""

import argparse

from metasense.cli.flags.trials import add_pool_flags, add_trial_flags
from metasense.cli.flags.values import REPEATED, list_of, optional_group


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = add_trial_flags(parser)
    add_pool_flags(add)
    add = parser.add_argument
    add("--out", metavar="CSV", help="write item,chosen for each item after the burn-in")
    add("--report", metavar="DIR", help="write the table, regret curves and figures there")
    add("--save", metavar="ARBITER", help="keep the arbiter that the replay taught, as JSON")
    add(
        "--max-error",
        type=float,
        metavar="E",
        help="abstain to hold the error among answered items to E, such as 0.1",
    )

    add = parser.add_argument_group(
        "what to run; more than one of anything makes a sweep"
    ).add_argument
    add("--experts", **REPEATED, type=list_of(str), metavar="A,B", help="a pool; all by default")
    add("--pairs", action="store_true", help="every pair, of --experts if given")
    add(
        "--policy",
        **REPEATED,
        type=list_of(str),
        metavar="NAME",
        help="metacognitive by default, all, or your own as FILE.py:CLASS",
    )
    add("--seeds", type=int, metavar="N", help="average over N seeds; 5 by default in a sweep")
    add("--against", metavar="POLICY", help="give paired differences from this policy")

    add = optional_group(parser, "settings; all but the last two take lists, as in --delay 0,100")
    add("--feedback", type=list_of(str), metavar="KIND", help="full, chosen or paper")
    add("--delay", type=list_of(int), metavar="N", help="labels come N items late")
    add("--labelled", type=list_of(float), metavar="P", help="the share of labels that come at all")
    add("--budget", type=list_of(float), metavar="COST", help="the mean cost allowed for an item")
    add("--memory", type=list_of(float), metavar="N", help="items to forget in; 1000 by default")
    add("--window", type=list_of(int), metavar="N", help="of meta-d′; 100 by default")
    add("--update-every", type=list_of(int), metavar="N", help="of meta-d′; 50 by default")
    add("--alpha", type=list_of(float), metavar="A", help="of LinUCB; 0.5 by default")
    add("--sigma", type=list_of(float), metavar="S", help="of LinTS; 0.5 by default")
    add("--burn-in", type=int, metavar="N", help="items before scoring starts; 100 by default")
    add("--seed", type=int, metavar="N", help="0 by default")
