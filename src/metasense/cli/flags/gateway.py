"""The flags of `metasense gateway` and `metasense journal`."""

import argparse
from pathlib import Path

from metasense.cli.flags.collect import add_endpoint_flags, add_shared_endpoint_flags
from metasense.cli.flags.values import optional_group

_STATE = "a folder, or postgresql://USER@HOST/DATABASE for replicas that share it"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--arbiter", type=Path, metavar="FILE", help="as `replay --save` writes; for a new state")
    add("--state", required=True, metavar="DIR|URL", help=f"where the journal is: {_STATE}")
    add("--replace", action="store_true", help="serve this arbiter in place of the state's own")
    _add_own_classes(parser)

    add = optional_group(parser, "the server")
    add("--port", type=int, metavar="N", help="8400 by default")
    add("--host", metavar="ADDRESS", help="127.0.0.1; any other needs METASENSE_GATEWAY_TOKEN")
    add("--max-request-bytes", type=int, metavar="N", help="4000000 by default")
    add("--store-prompts", action="store_true", help="keep each item's input in the journal")

    add_endpoint_flags(parser, required=False)
    add = optional_group(parser, "chat requests")
    add("--daily-dollars", type=float, metavar="D", help="a cap for each day in UTC; needs prices")
    add(
        "--cost",
        choices=["usual", "dollars", "seconds"],
        help="what a call counts against the arbiter's budget; its expert's usual cost by default",
    )
    add("--withhold", metavar="TEXT", help="reply with this where the arbiter abstains")
    add("--instruction", metavar="TEXT", help="add this to each prompt, as `collect` did")
    add_shared_endpoint_flags(add, requests_at_once=256, timeout=60, retries=0)


def add_journal_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("state", metavar="DIR|URL", help="the gateway's --state; it may be running")
    add("--out", type=Path, metavar="TRIALS", help="a .parquet, .csv or .jsonl file")
    add("--save", type=Path, metavar="ARBITER", help="the arbiter, with all that it has learned")
    add("--json", action="store_true", help="print the summary as strict JSON")
    _add_own_classes(parser)


def _add_own_classes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", metavar="FILE.py:CLASS", help="if the arbiter has a policy of your own")
    add("--abstention", metavar="FILE.py:CLASS", help="if it has a rule of your own")
