"""The flags of `metasense profile`."""

import argparse

PROFILES = ("quick", "cpu", "paper")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", choices=PROFILES)
    parser.add_argument(
        "--only",
        choices=("select", "teach"),
        help="one half alone: choosing among image models, or teaching a language model",
    )
