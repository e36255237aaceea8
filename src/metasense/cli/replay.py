"""`metasense replay`"""

import logging
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.cli.flags.trials import trial_options
from metasense.cli.outputs import check_outputs
from metasense.errors import MetasenseError
from metasense.files import strict_json, write_text
from metasense.report.sweep_tables import LEGEND, readable
from metasense.report.tabular import as_csv, for_terminal
from metasense.selection.policies import DEFAULT_POLICY, PolicyLike, policy_class
from metasense.selection.replay import Replay, replay
from metasense.selection.settings import SWEPT, RunSettings
from metasense.selection.sources import load_policy, read_matrix
from metasense.selection.sweep import Sweep, sweep_trials
from metasense.settings import settings_from

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    given = vars(arguments)
    names = [name for names in arguments.policy for name in names] or [DEFAULT_POLICY]
    against = [arguments.against] if arguments.against else []
    # A file is run once, though both flags may name it.
    loaded = {name: load_policy(name) for name in dict.fromkeys(names + against)}
    policies = [loaded[name] for name in names]

    lists = {name: given[name] for name in SWEPT if name in given}
    grid = {name: values for name, values in lists.items() if len(values) > 1}
    settings = {name: values[0] for name, values in lists.items() if name not in grid}
    settings |= {name: given[name] for name in ("burn_in", "seed") if name in given}
    if "all" not in names:
        _warn_of_unused(lists, policies)
    _check_outputs(arguments)

    many = grid or len(names) > 1 or "all" in names or len(arguments.experts) > 1
    if many or arguments.pairs or against or arguments.seeds is not None:
        _run_sweep(arguments, policies, loaded.get(arguments.against), grid, settings)
    else:
        _run_one(arguments, policies[0], settings)


def _run_one(arguments: Namespace, policy: PolicyLike, settings: dict[str, Any]) -> None:
    options = settings_from(RunSettings, **settings)
    experts = arguments.experts[0] if arguments.experts else None
    matrix = read_matrix(arguments.file, experts, _costs(arguments), **trial_options(arguments))
    result, as_sweep = replay(
        matrix, policy, options, max_error=arguments.max_error, save=arguments.save
    )
    if arguments.out:
        # A policy that combines the experts has chosen a class, and none of them.
        chosen = result.choices["chosen"].fillna(result.choices["prediction"])
        rows = result.choices.assign(chosen=chosen).filter(["item", "chosen", "abstained"])
        write_text(Path(arguments.out), as_csv(rows))
    _write_report(as_sweep, arguments.report)
    if arguments.json:
        print(strict_json(_figures(result)))
    else:
        _print_replay(result, as_sweep)


def _run_sweep(
    arguments: Namespace,
    policies: list[PolicyLike],
    against: PolicyLike | None,
    grid: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    if arguments.out:
        raise MetasenseError("--out holds the choices of one run. For a sweep, use --report DIR.")
    if arguments.save:
        raise MetasenseError("--save is for one run: give one pool, policy and value of each.")
    pools, experts = arguments.experts or ["all"], None
    if arguments.pairs:
        pools = ["pairs"]
        experts = list(dict.fromkeys(name for pool in arguments.experts for name in pool)) or None
    if arguments.seeds is not None:
        settings = settings | {"seeds": arguments.seeds}
    found = sweep_trials(
        arguments.file,
        experts=experts,
        pools=pools,
        policies=policies,
        grid=grid,
        against=against,
        max_error=arguments.max_error,
        costs=_costs(arguments),
        **trial_options(arguments),
        **settings,
    )
    _write_report(found, arguments.report)
    if arguments.json:
        print(strict_json(found.table.to_dict("records")))
    else:
        _print_table(readable(found.table), found)


def _costs(arguments: Namespace) -> dict[str, float] | None:
    return None if arguments.costs is None else dict(arguments.costs)


def _write_report(found: Sweep, folder: str | None) -> None:
    if folder:
        from metasense.report.sweep import write_sweep  # matplotlib is slow to import

        write_sweep(found, Path(folder))
        log.info("Tables and figures are in %s.", folder)


def _warn_of_unused(settings: dict[str, Any], policies: list[PolicyLike]) -> None:
    classes = [policy_class(policy) for policy in policies]
    used = {name for policy in classes for name in policy.uses_settings}
    names = ", ".join(policy.name for policy in classes)
    for name in sorted(settings.keys() - used):
        log.warning("--%s changes no choice of %s.", name.replace("_", "-"), names)


def _check_outputs(arguments: Namespace) -> None:
    written = [Path(name) for name in (arguments.out, arguments.save) if name]
    if len({path.resolve() for path in written}) < len(written):
        raise MetasenseError(f"--out and --save both name {arguments.out}.")
    if arguments.report:
        written += [Path(arguments.report, name) for name in ("sweep.csv", "regret.csv")]
    check_outputs(written, arguments.file)


def _figures(result: Replay) -> dict[str, Any]:
    return {f.name: getattr(result, f.name) for f in fields(result) if f.name != "choices"}


def _print_replay(result: Replay, as_sweep: Sweep) -> None:
    shown = readable(as_sweep.table).drop(columns="Pool")
    budget = "" if result.budget is None else f" budget={result.budget:.10g}"
    shown["Policy"] = f"{result.policy}{budget} feedback={result.feedback}"
    shown["Best expert"] = result.best_expert
    shown["Items"] = result.n_items
    _print_table(shown, as_sweep)
    if result.coverage is not None:
        print(f"\n{_coverage_sentence(result)}")


def _coverage_sentence(result: Replay) -> str:
    if result.error is None:
        return "With abstention, it answers none of the items: no answer was safe enough."
    sentence = (
        f"With abstention, it answers {result.coverage:.1%} of the items, "
        f"and {result.error:.1%} of those answers are wrong."
    )
    return sentence + (f" Restarts of the rule: {result.restarts}." if result.restarts else "")


def _print_table(shown: pd.DataFrame, found: Sweep) -> None:
    """It may be saved or pasted without the warnings on standard error, so it has their gist."""
    if found.matrix is not None and found.matrix.bias:
        print("Warning: an arbiter picked these items, so the figures do not hold for others.\n")
    print(f"{for_terminal(shown)}\n\n{LEGEND}")
    if found.warnings:
        n_items = found.table["n_items"].iloc[0]
        print(f"It is over the {n_items:,} items on which every expert has a graded answer.")
