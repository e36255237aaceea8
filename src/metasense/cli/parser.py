"""The commands and their flags."""

import argparse
from typing import Any

PROFILES = ("quick", "cpu", "paper")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="metasense",
        description="Measure whether models know when they are right, and put that to use.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    _add_metad_flags(add("metad", "meta-d′ for each expert or subject in a file of trials"))
    profile = add("profile", "write a profile to params.yaml, keeping a copy of any edits")
    profile.add_argument("name", choices=PROFILES)
    add("check", "validate params.yaml")
    setup = add("setup", "install CmdStan and compile the pipeline's Stan model")
    setup.add_argument("--pocl", action="store_true", help="add PoCL, an OpenCL device on the CPU")
    add("doctor", "show CmdStan, OpenCL devices, the torch device and data sources")
    stage = add("stage", "run one pipeline stage; dvc.yaml calls this")
    stage.add_argument("name", help="as `dvc stage list` gives it, such as expert@resnet18")
    add("summary", "print the last run's headline results")
    ui = add("ui", "serve MLflow's UI on 127.0.0.1")
    ui.add_argument("--port", type=int, default=5000)
    return parser


def _add_metad_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="CSV, TSV, JSON Lines or Parquet, with a row for each trial")
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    parser.add_argument("--out", metavar="DIR", help="write tables, figures and draws there")

    add = parser.add_argument_group("trials").add_argument
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--by", **repeated, metavar="COL", help="fit each value of this column apart")
    add("--where", **repeated, type=_pair, metavar="COL=VALUE", help="keep only these rows")
    add("--column", **repeated, type=_pair, metavar="ROLE=COL", help="as in confidence=Rating")

    # Absent flags stay absent, so the library's defaults are the only ones.
    def group(title: str) -> Any:
        return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument

    add = group("model")
    add("--model", choices=["two-choice", "mirror"], help="by default, from the file's columns")
    add("--method", choices=["mle", "bayes"], help="mle by default")
    add("--criterion", choices=["relative", "absolute"], help="relative by default")
    add("--sd-ratio", type=float, metavar="S", help="SD(S1) / SD(S2); 1 by default")
    add("--response-specific", action="store_true", help="a meta-d′ for each response")
    add("--padding", type=float, metavar="P", help="added to each count; 1/(2R) by default")

    add = group("with --method bayes")
    add("--formula", help="predicts log M-ratio, as in '~ group + age'")
    add("--no-pooling", action="store_true", help="fit each subject alone")
    add("--d-prime", choices=["fixed", "joint"], help="fixed by default")
    add("--chains", type=int, metavar="N", help="4 by default")
    add("--warmup", type=int, metavar="N", help="500 by default")
    add("--draws", type=int, metavar="N", help="for each chain; 1000 by default")
    add("--adapt-delta", type=float, metavar="P", help="0.9 by default")
    add("--seed", type=int, metavar="N", help="0 by default")
    add("--backend", choices=["auto", "cpu", "opencl"], help="auto takes the fastest")
    add("--platform", type=int, metavar="N", help="OpenCL platform, from `metasense doctor`")
    add("--device", type=int, metavar="N", help="OpenCL device on that platform")

    add = group("over time")
    add("--window", type=int, metavar="N", help="track meta-d′ over the last N trials")
    add("--update-every", type=int, metavar="N", help="half a window by default")


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=VALUE")
    return name.strip(), value.strip()
