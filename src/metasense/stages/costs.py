"""Measure what an image costs each expert."""

import logging
from collections.abc import Iterator

from metasense.datasets.image_set import ImageSet
from metasense.experts.backends import load_expert
from metasense.experts.costs import seconds_for_an_item, stated_costs
from metasense.experts.expert import Expert
from metasense.experts.feature_expert import FeatureExpert
from metasense.experts.streams import LabelledStream, streams_of_images
from metasense.files import write_json
from metasense.hardware import Hardware, choose_hardware
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params

log = logging.getLogger(__name__)


def run(params: Params) -> Outcome:
    hardware = choose_hardware(params.hardware)
    streams = list(streams_of_images(ImageSet.load(paths.IMAGES)).values())
    items = [item for stream in streams for item in stream.items]
    unit = params.cascade.cost
    costs = {}
    if unit == "gflops":
        for name, expert in _experts(params, hardware, streams[0]):
            costs[name] = stated_costs(expert, items[:1]).get("gflops", 0)
            if not costs[name]:
                log.warning("%s has no count of its arithmetic, so all costs are timed.", name)
                unit = "seconds"
                break
    if unit == "seconds":
        for name, expert in _experts(params, hardware, streams[0]):
            costs[name] = seconds_for_an_item(expert, items, params.experts[name].batch_size)
    rounded = {name: float(f"{cost:.3g}") for name, cost in costs.items()}
    write_json(paths.COSTS, {"unit": unit, "costs": rounded})
    return Outcome({"ran_on": str(hardware)}, {f"{unit}_for_an_image": rounded})


def _experts(
    params: Params, hardware: Hardware, stream: LabelledStream
) -> Iterator[tuple[str, Expert]]:
    """Each in turn, fitted to `stream` if that can change its cost."""
    for name, settings in params.experts.items():
        expert = load_expert(settings, params.hardware)
        if not isinstance(expert, FeatureExpert):
            expert.fit(stream.examples, stream.example_labels, stream.classes)
        yield name, expert
