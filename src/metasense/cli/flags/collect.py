"""The flags of `metasense collect`."""

import argparse
from collections.abc import Callable

from metasense.cli.flags.values import REPEATED, list_of, name_and_value, optional_group


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="CSV, JSON Lines, Parquet, xlsx… with prompts or messages, and their answers")
    add_endpoint_flags(parser, required=True)
    add("--out", required=True, metavar="TRIALS", help="a .parquet, .csv or .jsonl file")

    add = optional_group(parser, "prompts and grading")
    add("--grade", metavar="HOW", help="choice, match or FILE.py:FUNCTION; by default as rows are")
    add("--choices", type=list_of(str), metavar="A,B", help="the same choices for every row")
    add("--template", metavar="TEXT", help="with {} for the prompt, and {NAME} for a column")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--instruction", metavar="TEXT", help="on how to reply, in place of ours; '' for none")
    add(
        "--column",
        action="append",
        type=name_and_value,
        metavar="ROLE=NAME",
        help="the column of the input, answer, choices, system or item",
    )
    add("--keep", action="append", metavar="COL", help="copy this column into the trials")
    add("--limit", type=int, metavar="N", help="ask only the first N prompts")
    add("--encoding", metavar="NAME", help="of a text file")

    add = optional_group(parser, "for all endpoints")
    add_shared_endpoint_flags(add, requests_at_once=4, timeout=600, retries=6)
    add("--max-dollars", type=float, metavar="D", help="stop once this run has spent so much")
    add("--cache", metavar="DIR", help="where replies are kept; the user's cache by default")


def add_endpoint_flags(parser: argparse.ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument
    add(
        "--endpoint",
        action="append",
        nargs="+",
        default=[],
        required=required,
        metavar=("URL", "MODEL | KEY=VALUE"),
        help="once for each server; keys such as name=big or input_price=2 are for it alone",
    )
    add("--model", **REPEATED, metavar="NAME", help="once for each model, unless it follows a URL")


def add_shared_endpoint_flags(
    add: Callable[..., object], *, requests_at_once: int, timeout: int, retries: int
) -> None:
    """The keys that hold for all endpoints, with the command's defaults for the help."""
    add("--confidence", choices=["logprobs", "stated", "agreement"], help="logprobs by default")
    add("--samples", type=int, metavar="N", help="for agreement; 5 by default")
    add("--key-variable", metavar="NAME", help="the environment variable that holds the key")
    add(
        "--request",
        action="append",
        type=name_and_value,
        metavar="FIELD=VALUE",
        help="a further field to send, such as temperature=0",
    )
    add("--input-price", type=float, metavar="D", help="dollars for a million tokens")
    add("--output-price", type=float, metavar="D", help="dollars for a million tokens")
    add(
        "--requests-at-once",
        type=int,
        metavar="N",
        help=f"for each endpoint; {requests_at_once} by default",
    )
    add("--timeout", type=float, metavar="SECONDS", help=f"of one try; {timeout} by default")
    add("--retries", type=int, metavar="N", help=f"after transient errors; {retries} by default")
