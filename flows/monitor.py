"""Count new traffic and labels, estimate accuracies, and raise an event when something changes."""

import argparse
import json
import sys
from pathlib import Path

from metasense import telemetry

telemetry.switch_off()

from prefect import flow
from prefect.states import State

from metasense.errors import MetasenseError
from metasense.monitoring.settings import MonitorSettings
from metasense.service.flow_run import in_project, run_as_script
from metasense.service.monitoring import monitor_inbox, without_secret
from metasense.settings import settings_from

PROJECT = Path(__file__).resolve().parents[1]
_USUAL = MonitorSettings()


@flow
def monitor(
    inbox: str = "inbox",
    state: str = "monitor",
    window: int = _USUAL.window,
    update_every: int = _USUAL.update_every,
    significance: float = _USUAL.significance,
    settle_seconds: float = _USUAL.settle_seconds,
    columns: dict[str, str] | None = None,
    scale: str | None = None,
    missing: list[str] | None = None,
    stimulus_split: float | None = None,
    encoding: str | None = None,
    journal: str | None = None,
    journal_env: str | None = None,
    max_error: float | None = None,
    budget: float | None = None,
    estimate_window: int = _USUAL.estimate_window,
    reference_items: int = _USUAL.reference_items,
    item_ids: str = _USUAL.item_ids,
    order_by: str | None = None,
    keep_versions: int | None = None,
    burn_in: int = _USUAL.burn_in,
) -> State:
    """Update each expert's accuracy and meta-d′, and the arbiter, from what has arrived.

    Args:
        inbox: The folder that files arrive in, from the project's.
        state: The folder for the monitor's ledger and the arbiter.
        window: The trials in a window of meta-d′.
        update_every: The items between two updates and tests.
        significance: The p-value below which a change raises an event.
        settle_seconds: How long a file must have been left alone before it counts.
        columns: Other names of columns, as in {"confidence": "p"}.
        scale: What the confidence column holds, as `metasense describe --scale` takes it.
        missing: Codes for no confidence.
        stimulus_split: A stimulus above this is S2, and below it S1.
        encoding: Of text files.
        journal: A gateway's state folder, or a PostgreSQL URL without a password.
        journal_env: The name of an environment variable that holds the URL, with its password.
        max_error: The promised error among the answers given. By default the journal's.
        budget: The mean cost of an item. By default the journal's.
        estimate_window: The latest items, of which the accuracy is estimated.
        reference_items: The labelled answers of each expert that the estimates learn from.
        item_ids: "global" if an id means one item in all files, "per-file" if not, or "auto".
        order_by: The column that gives the order in time, of rows and of files.
        keep_versions: How many of the arbiter's versions stay in MLflow. All by default.
        burn_in: The first items, to which the budget does not apply.
    """

    def work() -> State:
        settings = settings_from(
            MonitorSettings,
            window=window,
            update_every=update_every,
            significance=significance,
            settle_seconds=settle_seconds,
            columns=columns or {},
            scale=scale,
            missing=missing or [],
            stimulus_split=stimulus_split,
            encoding=encoding,
            max_error=max_error,
            budget=budget,
            estimate_window=estimate_window,
            reference_items=reference_items,
            item_ids=item_ids,
            order_by=order_by,
            keep_versions=keep_versions,
            burn_in=burn_in,
        )
        return monitor_inbox(Path(inbox), Path(state), settings, journal, journal_env)

    return in_project(PROJECT, work)


def _journal(text: str) -> str:
    """Refuses a password before Prefect has seen it."""
    try:
        return without_secret(text)
    except MetasenseError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--inbox", metavar="DIR")
    parser.add_argument("--state", metavar="DIR")
    parser.add_argument("--columns", type=json.loads, help='as in {"confidence": "p"}')
    parser.add_argument("--scale", metavar="NAME")
    parser.add_argument("--missing", type=lambda text: text.split(","), metavar="V,V")
    parser.add_argument("--stimulus-split", type=float, metavar="X")
    parser.add_argument("--encoding", metavar="NAME")
    parser.add_argument("--journal", type=_journal, metavar="STATE")
    parser.add_argument("--journal-env", metavar="NAME")
    parser.add_argument("--max-error", type=float, metavar="E")
    parser.add_argument("--budget", type=float, metavar="B")
    parser.add_argument("--order-by", metavar="COL")
    parser.add_argument("--keep-versions", type=int, metavar="N")
    for name in (
        *("window", "update_every", "significance", "settle_seconds"),
        *("estimate_window", "reference_items", "item_ids", "burn_in"),
    ):
        value = getattr(_USUAL, name)
        parser.add_argument(
            f"--{name.replace('_', '-')}", type=type(value), help=f"{value} by default"
        )
    sys.exit(run_as_script(monitor, parser))
