"""The commands and their flags."""

import argparse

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

    profile = add("profile", "write a profile to params.yaml, keeping a copy of any edits")
    profile.add_argument("name", choices=PROFILES)
    add("check", "validate params.yaml")
    setup = add("setup", "install CmdStan and compile the Stan model")
    setup.add_argument("--pocl", action="store_true", help="add PoCL, an OpenCL device on the CPU")
    add("doctor", "show CmdStan, OpenCL devices, the torch device and data sources")
    stage = add("stage", "run one pipeline stage; dvc.yaml calls this")
    stage.add_argument("name", help="as `dvc stage list` gives it, such as expert@resnet18")
    add("summary", "print the last run's headline results")
    ui = add("ui", "serve MLflow's UI on 127.0.0.1")
    ui.add_argument("--port", type=int, default=5000)
    return parser
