"""The options that say how to read a file. Every function on trials takes them as keywords."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Scale = Literal[
    "probability", "percent", "logprob", "rating", "reversed", "signed", "positive-class"
]
# How far a probability may lie outside 0 to 1. Sums of floats overshoot: fastText's reach 1.00001.
PROBABILITY_SLACK = 1e-4
# Conditions such as "rt>0.2", or each column's value or list of values.
Where: TypeAlias = str | Sequence[str] | Mapping[str, object]


class Reading(TypedDict, total=False):
    """`read_trials` explains each. `where` and `columns` are named in signatures."""

    classes: Sequence[str | int]
    scale: Scale | None
    missing: Sequence[object]
    stimulus_split: float | None
    encoding: str | None
    order_by: str | None
    shuffle: bool
    keep_order: bool


def take_reading(keywords: dict[str, Any]) -> Reading:
    """Remove the reading options from a function's other keywords, and give them."""
    names = [name for name in Reading.__annotations__ if name in keywords]
    taken: Any = {name: keywords.pop(name) for name in names}
    return taken
