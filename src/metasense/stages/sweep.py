"""Sweep pools, policies, settings and seeds on one stream."""

from metasense.files import atomic
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.replay_inputs import matrix_of, metrics_by, rated_only, run_settings
from metasense.pipeline.result_files import read_csv
from metasense.report.sweep import write_sweep
from metasense.report.sweep_tables import headline
from metasense.selection.sources import load_policy
from metasense.selection.sweep import sweep


def run(params: Params, stream: str) -> Outcome:
    wanted = params.sweep
    found = sweep(
        rated_only(matrix_of(params, stream)).with_windows(read_csv(paths.windows(stream))),
        wanted.pools,
        None if wanted.policies is None else [load_policy(name) for name in wanted.policies],
        wanted.grid,
        run_settings(params, wanted.seed),
        seeds=wanted.seeds,
        against="linucb",
    )
    with atomic(paths.sweep(stream)) as folder:
        write_sweep(found, folder)
    metrics, curves = {}, {}
    for pool, rows in headline(found.table).groupby("pool", sort=False):
        name = pool.replace(" ", "_")
        metrics[name] = metrics_by(rows, "variant", "difference")
        regret = found.regret[found.regret["pool"] == pool]
        curves[f"regret/{name}"] = regret.pivot(index="items", columns="variant", values="regret")
    return Outcome({"sweep": wanted}, metrics, curves, [paths.sweep(stream)])
