"""The selection paper's study on one stream: each pair of experts, at each checkpoint."""

import pandas as pd

from metasense.files import atomic, write_text
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.registered_arbiter import arbiter_to_register, model_of
from metasense.pipeline.replay_inputs import matrix_of, metrics_by, rated_only, run_settings
from metasense.pipeline.result_files import read_csv
from metasense.report import selection
from metasense.selection.sweep import listed_pools, pool_name, sweep

_POLICIES = [*selection.TITLES, "oracle"]


def run(params: Params, stream: str) -> Outcome:
    windows = read_csv(paths.windows(stream))
    matrix = matrix_of(params, stream).with_windows(windows)
    pairs = params.pairs(stream)
    checkpoints = params.replay.of(stream).checkpoints or [len(matrix)]
    settings, seeds = run_settings(params, params.replay.seed), params.replay.lints.runs
    arbiter = arbiter_to_register(params, stream, matrix)
    matrix = rated_only(matrix)
    whole = sweep(matrix, pairs, _POLICIES, {}, settings, seeds=seeds, keep_runs=True)
    tables = []
    for n_items in checkpoints:
        head = matrix.head(n_items)
        so_far = sweep(head, pairs, _POLICIES, {}, settings, seeds=seeds, longer=whole)
        tables.append(so_far.table.assign(checkpoint=n_items))
    table = pd.concat(tables).drop(columns=["variant", "cost", "best_single_cost"])
    output, running = paths.replay(stream), []
    with atomic(output) as folder:
        write_text(folder / "checkpoints.csv", table.to_csv(index=False))
        write_text(folder / "checkpoints.md", selection.checkpoint_document(stream, table))
        arbiter.save(folder / paths.arbiter(stream).name)
        for experts in listed_pools(pairs, matrix.experts):
            pair, name = matrix.of(experts), pool_name(experts, matrix)
            runs = {policy: whole.runs[name, policy][0] for policy in _POLICIES}  # the first seed's
            figure = folder / "dynamics" / f"{name}.png"
            selection.plot_learning_dynamics(pair, runs, windows, settings.burn_in, figure)
            running.append(selection.running_accuracy(pair, runs, settings.burn_in)[_POLICIES])
    return Outcome(
        params={
            "replay": params.replay.model_dump(exclude={"streams"}),
            "checkpoints": checkpoints,
            "pairs": ["+".join(pair) for pair in pairs],
        },
        # The last rows are the last checkpoint's mean of the pairs, or its only pair.
        metrics=metrics_by(table.tail(len(_POLICIES)), "policy"),
        curves={"accuracy_so_far": pd.concat(running).groupby(level=0).mean()},
        artifacts=[output],
        models=[model_of(params, stream)],
    )
