"""Experts: models that answer items and say how sure they are. docs/own-expert.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.experts.checks import check_expert
    from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem, ExpertQuestion
    from metasense.experts.run import run_experts

__all__ = ["Expert", "ExpertAnswer", "ExpertItem", "ExpertQuestion", "check_expert", "run_experts"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("expert", "checks", "run"))
