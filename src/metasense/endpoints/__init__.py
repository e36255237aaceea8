"""Models behind OpenAI's chat API. docs/endpoints.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.endpoints.collection import collect

__all__ = ["collect"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("collection",))
