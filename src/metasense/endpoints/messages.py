"""Chat messages, as a cell of a user's file holds them. A bad cell raises ValueError."""

import json
import re
from collections.abc import Mapping
from typing import Any

from metasense.datasets.cell_values import as_json, as_list, cell_text

_FIELDS = ("content", "name", "tool_calls", "tool_call_id")


def messages_in(cell: Any) -> list[dict[str, Any]]:
    """A plain text is one message of the user."""
    entries = as_list(cell)
    if not any(isinstance(entry, dict) for entry in entries):
        if isinstance(cell, str) and re.match(r"""\s*\[\s*\{\s*["']role["']""", cell):
            raise ValueError("the list of messages is not whole JSON")
        return [{"role": "user", "content": cell_text(cell)}]
    if not all(isinstance(entry, dict) and entry.get("role") for entry in entries):
        raise ValueError("each message needs a role and a content")
    # Parquet gives arrays for lists, and every message each other one's fields, as None.
    plain = json.loads(json.dumps(entries, default=as_json))
    return [_as_sent(_without_gaps(message)) for message in plain]


def _as_sent(message: dict[str, Any]) -> dict[str, Any]:
    """Servers reject a field that they do not know, such as a training file's `weight`."""
    known = {name: message[name] for name in _FIELDS if name in message}
    return {"role": str(message["role"]).strip().lower(), "content": ""} | known


def _without_gaps(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_gaps(inner) for name, inner in value.items() if inner is not None}
    return [_without_gaps(inner) for inner in value] if isinstance(value, list) else value


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content")
    if not isinstance(content, list):
        return cell_text(content)
    if not all(isinstance(part, dict) for part in content):
        raise ValueError("a message's content must be a text, or a list of parts")
    return "\n".join(str(part["text"]) for part in content if "text" in part)


def with_text(message: dict[str, Any], text: str) -> dict[str, Any]:
    """Parts that are no text, such as images, stay."""
    if not isinstance(message.get("content"), list):
        return message | {"content": text}
    others = [part for part in message["content"] if "text" not in part]
    return message | {"content": [*others, {"type": "text", "text": text}]}


def with_instruction(message: Mapping[str, Any], instruction: str) -> dict[str, Any]:
    text = text_of(dict(message))
    return with_text(dict(message), f"{text}\n\n{instruction}" if instruction else text)
