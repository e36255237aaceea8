"""Run one expert over every stream."""

import pandas as pd

from metasense.datasets.image_set import ImageSet
from metasense.experts.backends import load_expert
from metasense.experts.stream_run import StreamRun
from metasense.experts.streams import streams_of_images
from metasense.hardware import Hardware, choose_hardware
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.work_folders import work_folder
from metasense.progress import Progress
from metasense.stats.auroc import auroc
from metasense.trials.stored import write_stored


def run(params: Params, name: str) -> Outcome:
    hardware = choose_hardware(params.hardware)
    tables = _stream_run(params, name, hardware).trials()
    metrics, curves = {}, {}
    for stream, table in tables.items():
        write_stored(table, paths.trials(name, stream))
        trials = table.frame
        metrics[stream] = {
            "accuracy": trials["correct"].mean(),
            "auroc": auroc(trials["score"].to_numpy(), trials["correct"].to_numpy()),
            "accuracy_in": trials.groupby("domain", sort=False)["correct"].mean().to_dict(),
        }
        running = trials[["correct", "confidence"]].expanding().mean()
        curves[f"mean_so_far/{stream}"] = running.set_axis(pd.RangeIndex(1, len(trials) + 1))
    return Outcome(
        {"expert": params.experts[name], "ran_on": str(hardware)},
        metrics,
        curves,
        [paths.trials(name, stream) for stream in tables],
    )


def run_shard(params: Params, name: str, shard: slice) -> None:
    """Do a part of the inference, which `run` then finds done."""
    _stream_run(params, name, choose_hardware(params.hardware)).do_shard(shard)


def _stream_run(params: Params, name: str, hardware: Hardware) -> StreamRun:
    settings = params.experts[name]
    streams = streams_of_images(ImageSet.load(paths.IMAGES))
    inputs = settings, hardware, paths.IMAGES, paths.input_note(f"expert-{name}")
    progress = Progress(work_folder(f"expert@{name}", *inputs, backend=settings.backend))
    return StreamRun(
        name, load_expert(settings, params.hardware), streams, settings.batch_size, progress
    )
