"""Measure what an item costs each expert."""

import logging

from metasense.errors import MetasenseError
from metasense.experts.backends import load_expert, runs_on
from metasense.experts.costs import seconds_for_an_item, stated_costs
from metasense.experts.feature_expert import FeatureExpert
from metasense.experts.streams import LabelledStream
from metasense.files import write_json
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.streams import load_streams

# Texts differ in length, and so in cost. Images are all brought to one size.
_ITEMS_COUNTED = {"images": 1, "texts": 32, "rows": 32, "questions": 32}
log = logging.getLogger(__name__)


def run(params: Params) -> Outcome:
    stream = next(iter(load_streams(params).values()))
    unit: str = params.cascade.cost
    costs = {}
    for name in params.experts:
        costs[name] = _cost(params, name, stream, unit)
        if not costs[name]:
            break
    if not costs[name]:
        _check_can_be_timed(params, name)
        log.warning("%s has no count of its arithmetic, so all costs are timed.", name)
        unit = "seconds"
        costs = {name: _cost(params, name, stream, unit) for name in params.experts}
    rounded = {name: float(f"{cost:.3g}") for name, cost in costs.items()}
    write_json(paths.COSTS, {"unit": unit, "costs": rounded})
    places = dict.fromkeys(runs_on(expert, params.hardware) for expert in params.experts.values())
    item = "image" if params.images.streams else "item"
    return Outcome({"ran_on": "; ".join(places)}, {f"{unit}_for_an_{item}": rounded})


def _cost(params: Params, name: str, stream: LabelledStream, unit: str) -> float:
    """0 if the expert states none in this unit, and it cannot be measured."""
    settings = params.experts[name]
    if settings.cost:
        return settings.cost
    expert = load_expert(settings, params.hardware)
    if not isinstance(expert, FeatureExpert):
        expert.fit(stream.examples, stream.example_labels, stream.classes)
    counted = stream.items[: _ITEMS_COUNTED[params.item_kind]]
    if cost := stated_costs(expert, counted).get(unit):
        return cost
    if unit == "seconds":
        return seconds_for_an_item(expert, stream.items, settings.batch_size)
    return 0


def _check_can_be_timed(params: Params, name: str) -> None:
    """Seconds stand in for gflops alone, and not beside a cost that the user gave in those."""
    unit = params.cascade.cost
    if unit != "gflops" or any(expert.cost for expert in params.experts.values()):
        raise MetasenseError(
            f"cascade.cost is {unit}, and {name} states no such cost. Give experts.{name} a "
            f"`cost`, in {unit} for an item, or set cascade.cost to seconds."
        )
