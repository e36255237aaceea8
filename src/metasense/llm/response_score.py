"""What scoring gives for a response."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Span:
    """A doubtful part of a response.

    Attributes:
        start: The offset of its first character, in code points, as Python counts.
        end: The offset after its last character.
        text: `response[start:end]`.
        doubt: From 0 to 1. With a context, the chance that its most doubtful word is unsupported.
            Without, one minus the probability of its least probable word.
    """

    start: int
    end: int
    text: str
    doubt: float


@dataclass(frozen=True)
class Score:
    """The verdict on one response.

    Attributes:
        confidence: With a context, the chance that it supports everything in the response.
            Without, the confidence that the response is right.
        spans: The doubtful parts, in order and without overlap.
        flags: Reasons to distrust the confidence, such as `answer_cut`. docs/score.md lists them.
    """

    confidence: float
    spans: list[Span]
    flags: list[str]
