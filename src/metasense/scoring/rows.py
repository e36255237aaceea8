"""A response with what it answers, from a row as users write it. A bad row raises ValueError."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from metasense.datasets.cell_values import as_list, cell_text, is_absent
from metasense.datasets.contexts import context_text
from metasense.endpoints.messages import messages_in, text_of

# What a row may have for `Scorer.score`.
KEYS = ("response", "question", "messages", "system", "context", "finish_reason")
# By the server's reason for stopping. Any other reason, such as an error, settles nothing.
_WAS_CUT = {
    **dict.fromkeys(["length", "max_tokens", "max_output_tokens", "content_filter"], True),
    **dict.fromkeys(["stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"], False),
}


@dataclass(frozen=True)
class Row:
    """One response to score.

    Attributes:
        response: Exactly as given, since spans point into it.
        messages: The conversation before it, with text for each content.
        context: With what any tools returned. Empty if there is none.
        was_cut: Whether the server said that it cut the response. None if it did not say.
        lacks_context: Whether the row has a place for a context, and nothing in it.
    """

    response: str
    messages: list[dict[str, str]]
    context: str
    was_cut: bool | None = None
    lacks_context: bool = False

    @property
    def question(self) -> str:
        """The user's last message."""
        asked = [message["content"] for message in self.messages if message["role"] == "user"]
        return asked[-1] if asked else ""


def row_from(given: Mapping[str, Any]) -> Row:
    """`given` has any of `KEYS`."""
    messages = _messages(given)
    response, own_reason = _response(given.get("response"))
    if messages and messages[-1]["role"] == "assistant":
        last = messages.pop()["content"]
        if response.strip() and response.strip() != last.strip():
            raise ValueError("the messages end with a reply that is not the response")
        response = response or last
    elif "response" not in given:
        raise ValueError("it needs a response, or messages that end with the assistant's")
    context = _context(given.get("context"), messages)
    if response.strip() and not context and not any(m["role"] == "user" for m in messages):
        raise ValueError("it needs a question, messages or a context beside the response")
    reason = cell_text(given.get("finish_reason")) or cell_text(own_reason)
    lacks_context = "context" in given and not context
    return Row(response, messages, context, _WAS_CUT.get(reason.lower()), lacks_context)


def _response(cell: Any) -> tuple[str, Any]:
    """Its text, and why it ended. It may be a message, or a whole completion of OpenAI's."""
    if isinstance(cell, str):
        return cell, None
    if not isinstance(cell, dict):
        return cell_text(cell), None
    if "content" in cell:
        return _content(cell), cell.get("stop_reason")
    choice = next(iter(as_list(cell.get("choices"))), None)
    if not isinstance(choice, dict):
        fields = ", ".join(map(str, cell))
        raise ValueError(f"the response is an object with {fields}. Name the field with its text")
    message = choice.get("message") or {"content": choice.get("text")}
    return _response(message)[0], choice.get("finish_reason")


def _content(message: dict[str, Any]) -> str:
    content = message.get("content")
    return content if isinstance(content, str) else text_of(message)


def _messages(given: Mapping[str, Any]) -> list[dict[str, str]]:
    present = [given[key] for key in ("messages", "question") if not is_absent(given.get(key))]
    parsed = messages_in(present[0]) if present and as_list(present[0]) else []
    messages = [{"role": message["role"], "content": _content(message)} for message in parsed]
    if system := cell_text(given.get("system")):
        others = [message for message in messages if message["role"] != "system"]
        messages = [{"role": "system", "content": system}, *others]
    return messages


def _context(cell: Any, messages: list[dict[str, str]]) -> str:
    """An agent retrieves through tools, so what they returned is context too."""
    given = context_text(cell)
    returned = [context_text(m["content"]) for m in messages if m["role"] == "tool"]
    return "\n\n".join(filter(None, [given, *(text for text in returned if text not in given)]))
