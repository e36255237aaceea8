"""A language model that says how sure it is. docs/language-models.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.llm.assistant import Assistant, Reply
    from metasense.llm.response_confidence import ResponseConfidence

__all__ = ["Assistant", "Reply", "ResponseConfidence"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("assistant", "response_confidence"))
