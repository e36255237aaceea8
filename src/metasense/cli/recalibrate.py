"""`metasense recalibrate`"""

import logging
from argparse import Namespace
from pathlib import Path

from metasense.calibration.confidence_maps import Method
from metasense.calibration.recalibration import Recalibrator
from metasense.cli.flags.trials import trial_options
from metasense.cli.outputs import check_outputs
from metasense.errors import MetasenseError
from metasense.files import strict_json, write_text
from metasense.report.tabular import as_csv, for_terminal, with_intervals

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    if bool(arguments.apply) != bool(arguments.out):
        raise MetasenseError("--apply and --out go together. To keep a fit, use --save.")
    if arguments.apply:
        _apply(arguments)
    else:
        _fit(arguments)


def _fit(arguments: Namespace) -> None:
    check_outputs([Path(arguments.save)] if arguments.save else [], arguments.file)
    method: Method = arguments.method or "platt"
    fitted = Recalibrator.fit(arguments.file, method=method, **trial_options(arguments))
    table = fitted.held_out
    if arguments.json:
        print(strict_json(table.to_dict("records")))
    else:
        shown = table[["expert", "n_trials", "brier_before", "brier_after"]]
        change = with_intervals(table, "brier_change", "+.3f")
        print(for_terminal(shown.assign(brier_change=change)))
    if arguments.save:
        fitted.save(arguments.save)
        log.info("The maps are in %s.", arguments.save)


def _apply(arguments: Namespace) -> None:
    if arguments.method or arguments.json:
        raise MetasenseError("--method and --json are for a fit, and do not go with --apply.")
    if (out := Path(arguments.out)).suffix.lower() != ".csv":
        raise MetasenseError(f"--out writes CSV, so {out} must end in .csv.")
    check_outputs([out], [*arguments.file, arguments.apply])
    trials = Recalibrator.load(arguments.apply).apply_trials(
        arguments.file, **trial_options(arguments)
    )
    write_text(out, as_csv(trials))
    log.info("The recalibrated trials are in %s.", out)
