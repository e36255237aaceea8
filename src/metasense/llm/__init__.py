"""A language model that says how sure it is. docs/language-models.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.llm.assistant import Assistant, Reply

__all__ = ["Assistant", "Reply"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("assistant",))
