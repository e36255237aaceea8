"""The commands."""

import argparse

from metasense.cli.flags import (
    calibration,
    collect,
    describe,
    gateway,
    init,
    llm,
    metad,
    monitor,
    power,
    profile,
    recalibrate,
    replay,
    report,
    score,
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="metasense",
        description="Measure whether models know when they are right, and put that to use.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)

    describe.add_flags(
        add("describe", "say how a file of trials is read, and what looks wrong in it")
    )
    report.add_flags(add("report", "one HTML page on a file of trials: who to trust, and why"))
    metad.add_flags(add("metad", "meta-d′ for each expert or subject in a file of trials"))
    power.add_flags(add("power", "how many subjects and trials an effect on M-ratio needs"))
    calibration.add_flags(
        add("calibration", "how well each expert's confidence matches its accuracy")
    )
    recalibrate.add_flags(add("recalibrate", "turn confidences into chances of being right"))
    replay.add_flags(add("replay", "replay selection policies on a file of experts' answers"))
    collect.add_flags(add("collect", "ask chat endpoints your prompts, and write a file of trials"))
    gateway.add_flags(add("gateway", "serve an arbiter over HTTP, where it goes on learning"))
    gateway.add_journal_flags(add("journal", "how a gateway did; its trials, or its arbiter"))
    monitor.add_flags(add("monitor", "estimate accuracy in production, and say what has changed"))
    score.add_flags(add("score", "how far to trust responses, with their doubtful parts marked"))
    llm.add_ask_flags(add("ask", "a tuned language model's answer, and its confidence"))
    llm.add_train_flags(add("train", "teach a language model on your own questions how sure to be"))
    init.add_flags(add("init", "start a DVC project with the pipeline and flows"))
    profile.add_flags(add("profile", "write a profile to params.yaml, keeping a copy of any edits"))
    add("check", "validate params.yaml, and remove DVC's files if a crash cut them short")
    setup = add("setup", "install CmdStan, and compile the Stan model and the policies")
    setup.add_argument("--pocl", action="store_true", help="add PoCL, an OpenCL device on the CPU")
    doctor = add("doctor", "show CmdStan, OpenCL devices, the torch device and data sources")
    doctor.add_argument(
        "--test", action="store_true", help="test and time each accelerator against the CPU"
    )
    doctor.add_argument("--json", action="store_true", help="with --test, print strict JSON")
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


def _shard(text: str) -> slice:
    place, _, count = text.partition("/")
    if not (place.isdecimal() and count.isdecimal() and 1 <= int(place) <= int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} must be I/N, with I from 1 to N")
    return slice(int(place) - 1, None, int(count))
