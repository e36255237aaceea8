"""The flags of `metasense score`."""

import argparse

from metasense.cli.flags.values import REPEATED, name_and_value, optional_group


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        nargs="?",
        help="JSON Lines, CSV, Parquet, xlsx… with response, question or messages, and any context",
    )
    add(
        "--column",
        **REPEATED,
        type=name_and_value,
        metavar="ROLE=NAME",
        help="the column, or a path such as outputs.answer, of the response, question, messages, "
        "system, context, finish_reason, item, expert or correct",
    )
    add("--encoding", metavar="NAME", help="of a text file")
    add("--out", metavar="TRIALS", help="write a trial table: a .parquet, .csv or .jsonl file")
    add("--expert", default="model", metavar="NAME", help="in it, for rows that name no model")
    add("--json", action="store_true", help="print strict JSON")

    add = parser.add_argument_group("one response, in place of a file").add_argument
    add("--response", metavar="TEXT")
    add("--question", metavar="TEXT")
    add("--system", metavar="TEXT", help="the system prompt")
    add("--context", **REPEATED, metavar="TEXT", help="once for each passage")
    add("--context-file", **REPEATED, metavar="FILE", help="a passage in a text file")

    add = optional_group(parser, "rows with a context")
    add("--head", metavar="FILE", help="one that the pipeline trained; by default the shipped one")
    add("--reader", metavar="DIR", help="a copy of the model that the head was trained with")

    add = optional_group(parser, "rows without a context")
    add("--model", metavar="NAME", help="the language model that judges: a Hub name or a folder")
    add("--adapter", metavar="DIR", help="from `metasense train`, in place of a model")
    add("--method", metavar="NAME", help="how it judges; see docs/language-models.md")

    add = optional_group(parser, "hardware")
    add("--device", choices=["auto", "cpu", "cuda", "mps"])
    add("--precision", choices=["auto", "fp32", "bf16", "fp16"])
