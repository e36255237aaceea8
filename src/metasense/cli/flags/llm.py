"""The flags of `metasense ask` and `metasense train`."""

import argparse

from metasense.cli.flags.values import REPEATED, optional_group


def add_ask_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("question")
    add("--choice", **REPEATED, metavar="TEXT", help="once for each choice, if there are any")
    add("--context", **REPEATED, metavar="TEXT", help="once for each passage to read first")
    add("--system", metavar="TEXT", help="a system prompt, in place of the adapter's own")
    add(
        "--max-new-tokens", type=int, metavar="N", help="of a free answer; the adapter's by default"
    )
    add("--adapter", metavar="DIR", help="the pipeline's by default")
    add(
        "--abstain-below",
        type=float,
        default=0,
        metavar="P",
        help="the least confidence to answer at",
    )
    add("--rerank", action="store_true", help="let the confidence head pick among the choices")
    add(
        "--gate", type=float, metavar="P", help="the paper's: the head only if attention is below P"
    )
    add(
        "--none-right",
        type=float,
        default=argparse.SUPPRESS,
        metavar="P",
        help="how often you expect no choice to be right; 0.15 by default",
    )
    add("--json", action="store_true", help="print strict JSON")


def add_train_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="CSV, TSV, JSON Lines, Parquet or xlsx with question, answer and any choices")
    start = parser.add_mutually_exclusive_group(required=True).add_argument
    start("--model", help="a Hub name or a folder")
    start("--recalibrate", metavar="DIR", help="an adapter, to recalibrate on about 50 questions")
    add("--out", required=True, metavar="DIR", help="the adapter; the same command resumes")
    add = optional_group(parser, "prompts")
    add("--chat", action="store_true", help="use the model's chat template")
    add("--system", metavar="TEXT", help="a system prompt")
    add("--long-answers", action="store_true", help="of any number of lines, and up to 256 tokens")
    add = optional_group(parser, "training")
    add("--head-only", action="store_true", help="no LoRA: one pass over the questions")
    add("--epochs", type=int, metavar="N", help="1 by default")
    add("--learning-rate", type=float, metavar="R", help="5e-4 by default")
    add("--max-length", type=int, metavar="N", help="tokens of a question; 256 by default")
    add("--long-max-length", type=int, metavar="N", help="of one with a context; 1024 by default")
    add("--max-new-tokens", type=int, metavar="N", help="of a free answer; 24 by default")
    add("--processes", type=int, metavar="N", help="one for each GPU")
    add("--gradient-checkpointing", action="store_true", help="less memory, more time")
    add("--seed", type=int, metavar="N", help="0 by default")
