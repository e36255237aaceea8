"""The flags of `metasense init`."""

import argparse


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder")
