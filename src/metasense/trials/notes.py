"""What a reader should know of how a file was read."""

from dataclasses import dataclass
from typing import Literal

# What a warning casts doubt on: who was right, how sure they were, which answers belong
# together, the order in time, or whether each expert's items are a fair sample.
Topic = Literal["outcome", "confidence", "pairing", "order", "sample"]


@dataclass(frozen=True)
class Note:
    """One or two whole sentences. A warning says in `affects` which results it touches."""

    text: str
    warning: bool = False
    affects: tuple[Topic, ...] = ()


def warning(text: str, *affects: Topic) -> Note:
    return Note(text, warning=True, affects=affects)
