"""An item's input as numbers: the hashed words of a text, or a user's own embedding."""

import math
import re
import zlib
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from metasense.arrays import Floats, Indices
from metasense.errors import MetasenseError

# A text, or an embedding.
Input: TypeAlias = str | list[float]
# Saved routers depend on the buckets, the tokens and the hash.
N_BUCKETS, SKETCH_SIZE = 16_384, 512
_CJK = "\u3040-\u9fff"  # written without spaces, so each character is a token
_TOKEN = re.compile(rf"[{_CJK}]|[^\W\d_{_CJK}]+|\d+|\S")
# Words count by their first letters, and numbers by how many digits they have.
_STEM_LENGTH = 5
_DIGIT = re.compile(r"\d")
_CHARACTERS_AT_EACH_END = 800  # the rest of a long text is not read, which bounds the time
_USUAL_LOG_LENGTH, _USUAL_LOG_VARIETY = 5.5, -0.375
_LARGEST_VALUE = 1e30


class Features(NamedTuple):
    """Of one input.

    Attributes:
        places: With `values`, a sparse vector of length 1.
        direction: A dense vector of length 1, which for a text is a sketch of the sparse one.
        length: The text's log length, less a usual one.
        variety: The log of the share of its words that are distinct, less a usual one.
    """

    places: Indices
    values: Floats
    direction: Floats
    length: float = 0.0
    variety: float = 0.0


class HashedText(str):
    """Stands in for a text that must not be stored, with what `hashed` gave for it."""

    places: Indices
    length: float
    variety: float

    def __new__(cls, places: ArrayLike, length: float, variety: float = 0.0) -> Self:
        text = super().__new__(cls, "[hashed]")
        text.places = np.asarray(places, dtype=np.intp)
        text.length, text.variety = length, variety
        return text

    def as_dict(self) -> dict[str, Any]:
        """Its arguments, for JSON."""
        return {"places": self.places.tolist(), "length": self.length, "variety": self.variety}


def checked_input(given: Any) -> Input | None:
    """Text as it is, and an embedding as a plain list."""
    if given is None or isinstance(given, str):
        return given
    try:
        values = np.asarray(given)
    except (RuntimeError, TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "fiu":
        raise MetasenseError(
            f"input must be text, or one row of numbers as an embedding, not {str(given)[:40]}."
        )
    values = values.astype(float)
    if not (np.abs(values) < _LARGEST_VALUE).all():
        raise MetasenseError("input is an embedding with a number that is missing or infinite.")
    return values.tolist()


def of_text(text: str) -> Features:
    """Which words, and which pairs of neighbouring words, the text has."""
    read = text if type(text) is HashedText else HashedText(*hashed(text))
    places = read.places
    signs = np.where(places < N_BUCKETS // 2, 1.0, -1.0)
    sketch = np.bincount(places % SKETCH_SIZE, signs, SKETCH_SIZE).astype(float)
    return Features(places, _unit(np.ones(len(places))), _unit(sketch), read.length, read.variety)


def hashed(text: str) -> tuple[Indices, float, float]:
    """All that is read of a text: the `places`, `length` and `variety` of its `Features`."""
    length = math.log(len(text) + 1) - _USUAL_LOG_LENGTH if text else 0.0
    if len(text) > 2 * _CHARACTERS_AT_EACH_END:
        text = f"{text[:_CHARACTERS_AT_EACH_END]} {text[-_CHARACTERS_AT_EACH_END:]}"
    tokens = _TOKEN.findall(_DIGIT.sub("0", text.lower()))
    stems = [token[:_STEM_LENGTH].encode(errors="replace") for token in tokens]
    variety = math.log(len(set(stems)) / len(stems)) - _USUAL_LOG_VARIETY if stems else 0.0
    words = np.array(list(map(zlib.crc32, stems)), np.int64)
    pairs = (words[:-1] * 1_000_003 + words[1:]) >> 3
    is_present = np.zeros(N_BUCKETS, dtype=bool)
    is_present[words % N_BUCKETS] = is_present[pairs % N_BUCKETS] = True
    return np.flatnonzero(is_present), length, variety


def of_embedding(embedding: Floats, centre: Floats) -> Features:
    """Its direction from the centre of the others, since embeddings crowd into a narrow cone."""
    direction = _unit(embedding - centre)
    return Features(np.arange(len(embedding)), direction, direction)


def _unit(values: Floats) -> Floats:
    return values / (math.sqrt(values @ values) or 1)
