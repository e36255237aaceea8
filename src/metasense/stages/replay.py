"""Replay the bandits on one stream, for each pair of experts."""

import pandas as pd
from tqdm import tqdm

from metasense.files import atomic, write_text
from metasense.report.selection import checkpoint_document, plot_learning_dynamics
from metasense.selection.checkpoints import ALL_PAIRS, checkpoint_table
from metasense.selection.replay import POLICIES, replay_pair
from metasense.stages import paths
from metasense.stages.inputs import read_csv, read_stream
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, stream: str) -> Outcome:
    settings, pairs = params.replay, params.pairs(stream)
    trials, windows = read_stream(list(params.experts), stream), read_csv(paths.windows(stream))
    replays = [
        replay_pair(trials, windows, pair, settings)
        for pair in tqdm(pairs, desc="replay", unit="pair", mininterval=1)
    ]
    table = checkpoint_table(replays, settings.streams[stream].checkpoints, settings.seed)
    output = paths.checkpoints(stream)
    with atomic(output.parent) as folder:
        write_text(folder / output.name, table.to_csv(index=False))
        write_text(folder / "checkpoints.md", checkpoint_document(stream, table))
        for replay in replays:
            plot_learning_dynamics(replay, windows, folder / "dynamics" / f"{replay.name}.png")

    last = table[(table["checkpoint"] == table["checkpoint"].max()) & (table["pair"] == ALL_PAIRS)]
    of_policy = last.set_index("policy")[["accuracy", "gain", "gain_lower", "gain_upper"]]
    running = pd.concat([replay.running_accuracy()[list(POLICIES)] for replay in replays])
    return Outcome(
        params={
            "replay": settings.model_dump(exclude={"streams"}),
            "checkpoints": settings.streams[stream].checkpoints,
            "pairs": [replay.name for replay in replays],
        },
        metrics={"best_single": last["best_single"].iloc[0], **of_policy.to_dict("index")},
        curves={"accuracy_so_far": running.groupby(level=0).mean()},
        artifacts=[output.parent],
    )
