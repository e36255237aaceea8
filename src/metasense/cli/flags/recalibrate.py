"""The flags of `metasense recalibrate`."""

import argparse

from metasense.cli.flags.trials import add_trial_flags


def add_flags(parser: argparse.ArgumentParser) -> None:
    add_trial_flags(parser)
    either = parser.add_mutually_exclusive_group().add_argument
    either("--save", metavar="JSON", help="fit on these trials, and keep the maps there")
    either("--apply", metavar="JSON", help="apply saved maps to these trials, and write --out")
    add = parser.add_argument
    add("--method", choices=("platt", "isotonic"), help="of the fit; platt by default")
    add("--out", metavar="CSV", help="with --apply, for the recalibrated trials")
