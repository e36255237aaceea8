"""What the stages that replay a stream share."""

from dataclasses import replace
from typing import Any

import pandas as pd

from metasense.pipeline.params import Params
from metasense.pipeline.stream_trials import stream_trials
from metasense.selection.settings import RunSettings
from metasense.trials.matrix import AnswerMatrix


def matrix_of(params: Params, stream: str) -> AnswerMatrix:
    return stream_trials(params, stream).matrix()


def rated_only(matrix: AnswerMatrix) -> AnswerMatrix:
    """For a comparison with the paper's policies, which can choose only by confidence."""
    return replace(matrix, unrated=None)


def run_settings(params: Params, seed: int) -> RunSettings:
    return RunSettings(
        **params.metad.model_dump(include={"burn_in", "window", "update_every"}),
        **params.replay.linucb.model_dump(),
        **params.replay.lints.model_dump(exclude={"runs"}),
        seed=seed,
    )


def metrics_by(rows: pd.DataFrame, key: str, *others: str) -> dict[str, Any]:
    """Of one pool's rows. MLflow's names take no spaces or equals signs."""
    figures = rows.set_index(key)[["accuracy", "gain", "gain_lower", "gain_upper", *others]]
    figures = figures.rename(index=lambda name: name.replace(" ", "/").replace("=", "_"))
    return {"best_single": rows["best_single"].iloc[0], **figures.to_dict("index")}
