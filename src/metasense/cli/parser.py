"""The commands and their flags."""

import argparse
import csv
from collections.abc import Callable
from typing import Any

PROFILES = ("quick", "cpu", "paper")
_REPEATED: dict[str, Any] = {"action": "append", "default": []}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="metasense",
        description="Measure whether models know when they are right, and put that to use.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    _add_report_flags(add("report", "one HTML page on a file of trials: who to trust, and why"))
    _add_metad_flags(add("metad", "meta-d′ for each expert or subject in a file of trials"))
    _add_calibration_flags(
        add("calibration", "how well each expert's confidence matches its accuracy")
    )
    _add_replay_flags(add("replay", "replay selection policies on a file of experts' answers"))
    _add_ask_flags(add("ask", "a tuned language model's answer, and its confidence"))
    _add_train_flags(add("train", "teach a language model on your own questions how sure to be"))
    add("init", "start a DVC project with the pipeline and flows").add_argument("folder")
    profile = add("profile", "write a profile to params.yaml, keeping a copy of any edits")
    profile.add_argument("name", choices=PROFILES)
    add("check", "validate params.yaml, and remove DVC's files if a crash cut them short")
    setup = add("setup", "install CmdStan, and compile the Stan model and the policies")
    setup.add_argument("--pocl", action="store_true", help="add PoCL, an OpenCL device on the CPU")
    add("doctor", "show CmdStan, OpenCL devices, the torch device and data sources")
    stage = add("stage", "run one pipeline stage; dvc.yaml calls this")
    stage.add_argument("name", help="as `dvc stage list` gives it, such as expert@resnet18")
    stage.add_argument("--shard", type=_shard, metavar="I/N", help="only a part of the inference")
    add("summary", "print the last run's headline results")
    ui = add("ui", "serve MLflow's UI on 127.0.0.1")
    ui.add_argument("--port", type=int, default=5000)
    serve = add("serve", "run Prefect's server and worker with the schedules, and MLflow's UI")
    serve.add_argument("--prefect-port", type=int, default=4200, metavar="N")
    serve.add_argument("--mlflow-port", type=int, default=5000, metavar="N")
    add("send", "send MLflow the records that it missed while it was down")
    return parser


def _add_report_flags(parser: argparse.ArgumentParser) -> None:
    add = _add_trial_flags(parser)
    add("--by", **_REPEATED, metavar="COL", help="report each value of this column apart")
    _add_pool_flags(add)
    add = parser.add_argument
    add(
        "--model", choices=["two-choice", "mirror"], help="of meta-d′; by default, from the columns"
    )
    add("--burn-in", type=int, default=100, metavar="N", help="of selection; 100 items by default")
    add("--out", metavar="HTML", help="report.html by default")


def _add_metad_flags(parser: argparse.ArgumentParser) -> None:
    add = _add_trial_flags(parser)
    add("--by", **_REPEATED, metavar="COL", help="fit each value of this column apart")
    parser.add_argument("--out", metavar="DIR", help="write tables, figures and draws there")

    add = _group(parser, "model")
    add("--model", choices=["two-choice", "mirror"], help="by default, from the file's columns")
    add("--method", choices=["mle", "bayes"], help="mle by default")
    add("--criterion", choices=["relative", "absolute"], help="relative by default")
    add("--sd-ratio", type=float, metavar="S", help="SD(S1) / SD(S2); 1 by default")
    add("--response-specific", action="store_true", help="a meta-d′ for each response")
    add("--padding", type=float, metavar="P", help="added to each count; 1/(2R) by default")

    add = _group(parser, "with --method bayes")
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

    add = _group(parser, "over time")
    add("--window", type=int, metavar="N", help="track meta-d′ over the last N trials")
    add("--update-every", type=int, metavar="N", help="half a window by default")


def _add_replay_flags(parser: argparse.ArgumentParser) -> None:
    add = _add_trial_flags(parser)
    _add_pool_flags(add)
    add = parser.add_argument
    add("--out", metavar="CSV", help="write item,chosen for each item after the burn-in")
    add("--report", metavar="DIR", help="write the table, regret curves and figures there")

    add = parser.add_argument_group(
        "what to run; more than one of anything makes a sweep"
    ).add_argument
    add("--experts", **_REPEATED, type=_list(str), metavar="A,B", help="a pool; all by default")
    add("--pairs", action="store_true", help="every pair, of --experts if given")
    add(
        "--policy",
        **_REPEATED,
        type=_list(str),
        metavar="NAME",
        help="metacognitive by default, or all",
    )
    add("--seeds", type=int, metavar="N", help="average over N seeds; 5 by default in a sweep")
    add("--against", metavar="POLICY", help="give paired differences from this policy")

    add = _group(parser, "settings; all but the last two take lists, as in --delay 0,100")
    add("--feedback", type=_list(str), metavar="KIND", help="full, chosen or paper")
    add("--delay", type=_list(int), metavar="N", help="labels come N items late")
    add("--labelled", type=_list(float), metavar="P", help="the share of labels that come at all")
    add("--budget", type=_list(float), metavar="COST", help="the cascade's mean cost for an item")
    add("--memory", type=_list(float), metavar="N", help="items to forget in; 1000 by default")
    add("--window", type=_list(int), metavar="N", help="of meta-d′; 100 by default")
    add("--update-every", type=_list(int), metavar="N", help="of meta-d′; 50 by default")
    add("--alpha", type=_list(float), metavar="A", help="of LinUCB; 0.5 by default")
    add("--sigma", type=_list(float), metavar="S", help="of LinTS; 0.5 by default")
    add("--burn-in", type=int, metavar="N", help="items before scoring starts; 100 by default")
    add("--seed", type=int, metavar="N", help="0 by default")


def _add_calibration_flags(parser: argparse.ArgumentParser) -> None:
    add = _add_trial_flags(parser)
    add("--by", **_REPEATED, metavar="COL", help="score each value of this column apart")
    add = parser.add_argument
    add("--bins", type=int, default=15, metavar="N", help="of ECE; 15 by default")
    add("--against", metavar="EXPERT", help="give paired differences from this expert")
    add("--no-intervals", action="store_true", help="skip the bootstrap, for millions of rows")
    add("--seed", type=int, default=0, metavar="N", help="of the bootstrap")
    add("--out", metavar="DIR", help="write the table and figures there")


def _add_ask_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("question")
    add("--choice", **_REPEATED, metavar="TEXT", help="once for each choice, if there are any")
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
    add("--json", action="store_true", help="print strict JSON")


def _add_train_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="CSV, TSV, JSON Lines, Parquet or xlsx with question, answer and any choices")
    add("--model", required=True, help="a Hub name or a folder")
    add("--out", required=True, metavar="DIR", help="the adapter; the same command resumes")
    add = _group(parser, "training")
    add("--epochs", type=int, metavar="N", help="1 by default")
    add("--learning-rate", type=float, metavar="R", help="5e-4 by default")
    add("--max-length", type=int, metavar="N", help="tokens of a question; 256 by default")
    add("--max-new-tokens", type=int, metavar="N", help="of a free answer; 24 by default")
    add("--processes", type=int, metavar="N", help="one for each GPU")
    add("--gradient-checkpointing", action="store_true", help="less memory, more time")
    add("--seed", type=int, metavar="N", help="0 by default")


def _add_trial_flags(parser: argparse.ArgumentParser) -> Any:
    formats = "CSV, TSV, JSON Lines, Parquet or xlsx, or logs of lm-evaluation-harness"
    parser.add_argument("file", nargs="+", help=f"{formats}; several are read as one")
    parser.add_argument("--json", action="store_true", help="print strict JSON")
    add = parser.add_argument_group("trials").add_argument
    add("--where", **_REPEATED, type=_pair, metavar="COL=VALUE", help="keep only these rows")
    add("--column", **_REPEATED, type=_pair, metavar="ROLE=COL", help="as in confidence=Rating")
    return add


def _add_pool_flags(add: Any) -> None:
    add("--classes", type=_list(str), default=[], metavar="A,B", help="of the probabilities")
    add("--costs", type=_list(_cost), metavar="A=1,B=5", help="of one answer of each expert")


def trial_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """What `--where` and `--column` give, as the library takes it."""
    where: dict[str, list[str]] = {}
    for column, value in arguments.where:
        where.setdefault(column, []).append(value)
    return {"where": where, "columns": dict(arguments.column)}


def _group(parser: argparse.ArgumentParser, title: str) -> Any:
    """Absent flags stay absent, so the library's defaults are the only ones."""
    return parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument


def _list(of_cell: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    """A name with a comma in it goes in double quotes, as in CSV."""

    def values(text: str) -> list[Any]:
        try:
            cells = [cell.strip() for cell in next(csv.reader([text], skipinitialspace=True))]
            if cells and all(cells):
                return list(map(of_cell, cells))
        except (csv.Error, ValueError):
            pass
        raise argparse.ArgumentTypeError(f"cannot read {text!r}")

    return values


def _shard(text: str) -> slice:
    place, _, count = text.partition("/")
    if not (place.isdecimal() and count.isdecimal() and 1 <= int(place) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} must be I/N, with I from 1 to N")
    return slice(int(place) - 1, None, int(count))


def _cost(text: str) -> tuple[str, float]:
    name, value = _pair(text)
    return name, float(value)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} must be NAME=VALUE")
    return name.strip(), value.strip()
