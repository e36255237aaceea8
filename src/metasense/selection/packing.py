"""Long arrays of numbers as short text in JSON, with nothing lost."""

import base64
import zlib
from typing import Any

import numpy as np

from metasense.arrays import Floats

# With many classes, core/engine.hpp rounds log probabilities to this step, so they fit 16 bits.
_STEP = 1 / 2048
_LONGEST_LIST = 50
# Each type's name, its layout, and the value of its unit. The smallest comes first.
_TYPES = {"steps": ("<i2", _STEP), "float32": ("<f4", 1.0), "float64": ("<f8", 1.0)}


def packed(values: Floats) -> list[float] | dict[str, str]:
    """A short array as a list. A long one is compressed, in the smallest type that holds it."""
    if len(values) <= _LONGEST_LIST:
        return values.tolist()
    name = next(name for name in _TYPES if _holds(name, values))
    layout, unit = _TYPES[name]
    compressed = zlib.compress((values / unit).astype(layout).tobytes(), level=1)
    return {"type": name, "zlib": base64.b64encode(compressed).decode()}


def unpacked(stored: Any) -> Floats:
    """The reverse of `packed`."""
    if isinstance(stored, list):
        return np.array(stored, dtype=float)
    layout, unit = _TYPES[stored["type"]]
    raw = zlib.decompress(base64.b64decode(stored["zlib"]))
    return np.frombuffer(raw, layout).astype(float) * unit


def _holds(name: str, values: Floats) -> bool:
    layout, unit = _TYPES[name]
    return np.array_equal((values / unit).astype(layout).astype(float) * unit, values)
