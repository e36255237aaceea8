"""Run one expert over every stream, and keep what it fitted."""

import logging
from typing import Any

import numpy as np
import pandas as pd

from metasense.calibration.settings import CalibrationSettings
from metasense.errors import MetasenseError
from metasense.experts.backends import load_expert, runs_on
from metasense.experts.stream_run import StreamRun
from metasense.files import atomic
from metasense.measures.ece import CalibrationError
from metasense.measures.means import squared_error
from metasense.measures.sample import Sample
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.streams import load_streams, streams_folder
from metasense.pipeline.work_folders import work_folder
from metasense.progress import Progress
from metasense.stats.auroc import auroc
from metasense.trials.stored import write_stored

log = logging.getLogger(__name__)


def run(params: Params, name: str) -> Outcome:
    with atomic(paths.fitted(name)) as fitted:
        tables = _stream_run(params, name).trials(fitted)
    metrics, curves = {}, {}
    for stream, table in tables.items():
        trials = table.frame
        metrics[stream] = _metrics(trials, f"{name} on {stream}")
        write_stored(table, paths.trials(name, stream))
        running = trials[["correct", "confidence"]].expanding().mean()
        curves[f"mean_so_far/{stream}"] = running.set_axis(pd.RangeIndex(1, len(trials) + 1))
    settings = params.experts[name]
    return Outcome(
        {"expert": settings, "ran_on": runs_on(settings, params.hardware)},
        metrics,
        curves,
        [paths.trials(name, stream) for stream in tables],
    )


def run_shard(params: Params, name: str, shard: slice) -> None:
    """Do a part of the inference, which `run` then finds done."""
    _stream_run(params, name).do_shard(shard)


def _stream_run(params: Params, name: str) -> StreamRun:
    settings = params.experts[name]
    streams = load_streams(params)
    place = runs_on(settings, params.hardware)
    inputs = settings, place, streams_folder(params), paths.input_note(f"expert-{name}")
    progress = Progress(work_folder(f"expert@{name}", *inputs, backend=settings.backend))
    expert = load_expert(settings, params.hardware)
    return StreamRun(name, expert, streams, settings.batch_size, progress)


def _metrics(trials: pd.DataFrame, title: str) -> dict[str, Any]:
    """Accuracy is over all the items, and the rest over those with a confidence."""
    rated = Sample.of(trials.dropna(subset="confidence"))
    if not len(rated):
        raise MetasenseError(f"{title} gave no answer with a confidence.")
    if n_without := len(trials) - len(rated):
        log.warning("%s gave no answer or no confidence %d times.", title, n_without)
    ece = CalibrationError(CalibrationSettings().bins)
    return {
        "accuracy": trials["correct"].mean(),
        "auroc": auroc(rated.score, rated.correct),
        "brier": float(squared_error(rated).mean()),
        "ece": float(ece(rated, np.ones(len(rated)))),
        "without_confidence": n_without,
        "accuracy_in": trials.groupby("domain", sort=False)["correct"].mean().to_dict(),
    }
