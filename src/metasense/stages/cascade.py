"""Run a cascade over all the experts on one stream, at each budget."""

import json

from metasense.files import atomic
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.replay_inputs import matrix_of, metrics_by, run_settings
from metasense.report.sweep import write_sweep
from metasense.selection.sweep import sweep


def run(params: Params, stream: str) -> Outcome:
    costs, wanted = json.loads(paths.COSTS.read_bytes())["costs"], params.cascade
    matrix = matrix_of(params, stream).with_costs(costs)
    settings = run_settings(params, wanted.seed)
    cheapest, dearest = min(costs.values()), max(costs.values())
    budget_of = {
        share: max(round(share * dearest, 10), cheapest) for share in sorted(wanted.budgets)
    }
    grid = {"budget": list(budget_of.values())}
    found = sweep(matrix, ["all"], ["cascade"], grid, settings, seeds=wanted.seeds)
    with atomic(paths.cascade(stream)) as folder:
        write_sweep(found, folder)
    rows = found.table.set_index("budget").loc[list(budget_of.values())]
    rows = rows.assign(
        name=[f"budget={share:g}" for share in budget_of],
        cost_share=rows["cost"] / rows["best_single_cost"],
    )
    by_percent = rows.set_axis([round(100 * share) for share in budget_of])
    return Outcome(
        params={"cascade": wanted},
        metrics=metrics_by(rows, "name", "cost", "cost_share"),
        curves={"by_budget_percent": by_percent[["accuracy", "best_single", "cost_share"]]},
        artifacts=[paths.cascade(stream)],
    )
