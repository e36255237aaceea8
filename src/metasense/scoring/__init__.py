"""Confidence in responses that exist, with doubtful parts marked. docs/score.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use
from metasense.llm.response_score import Score, Span

if TYPE_CHECKING:
    from metasense.scoring.scorer import Scorer

__all__ = ["Score", "Scorer", "Span"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("scorer",))
