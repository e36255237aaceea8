"""The flags of `metasense init`."""

import argparse
from pathlib import Path


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", help="of the project; in one that exists, its stages and flows are renewed")
    add("--images", type=Path, metavar="FOLDER", help="with a folder of images for each class")
    add("--table", type=Path, metavar="FILE", help="of rows or texts, each with its class")
    add("--label", metavar="COL", help="the table's column of classes; guessed by default")
    add("--text", metavar="COL", help="the table's one column that experts read, as text")
    add("--questions", type=Path, metavar="FILE", help="with their answers, for language models")
