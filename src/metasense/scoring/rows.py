"""A response with what it answers, from a row as users write it. A bad row raises ValueError."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from metasense.datasets.question_file import as_list, cell_text
from metasense.endpoints.messages import messages_in, text_of
from metasense.trials import cells

# What a row may have for `Scorer.score`.
KEYS = ("response", "question", "messages", "system", "context", "finish_reason")
# Where retrievers' documents keep their text, as in LangChain, LlamaIndex and Haystack.
_TEXT_KEYS = ("page_content", "text", "content")
_DOCUMENT_KEYS = {*_TEXT_KEYS, "title", "id", "type", "score", "source", "url", "metadata", "meta"}
_CUT_BY_A_LIMIT = ("length", "max_tokens", "max_output_tokens", "content_filter")


@dataclass(frozen=True)
class Row:
    """One response to score.

    Attributes:
        response: Exactly as given, since spans point into it.
        messages: The conversation before it, with text for each content.
        context: Empty if there is none.
        was_cut: Whether the server said that it cut the response. None if it said nothing.
    """

    response: str
    messages: list[dict[str, str]]
    context: str
    was_cut: bool | None = None

    @property
    def question(self) -> str:
        """The user's last message."""
        asked = [message["content"] for message in self.messages if message["role"] == "user"]
        return asked[-1] if asked else ""


def row_from(given: Mapping[str, Any]) -> Row:
    """`given` has any of `KEYS`."""
    messages = _messages(given)
    response = _response(given.get("response"))
    if messages and messages[-1]["role"] == "assistant":
        last = messages.pop()["content"]
        if response.strip() and response.strip() != last.strip():
            raise ValueError("the messages end with a reply that is not the response")
        response = response or last
    elif "response" not in given:
        raise ValueError("it needs a response, or messages that end with the assistant's")
    context = _context(given.get("context"))
    if response.strip() and not context and not any(m["role"] == "user" for m in messages):
        raise ValueError("it needs a question, messages or a context beside the response")
    reason = cell_text(given.get("finish_reason")).lower()
    was_cut = None if cells.is_missing(reason) else reason in _CUT_BY_A_LIMIT
    return Row(response, messages, context, was_cut)


def _is_absent(cell: Any) -> bool:
    if isinstance(cell, Mapping | list | tuple | np.ndarray):
        return len(cell) == 0
    return not cell.strip() if isinstance(cell, str) else bool(pd.isna(cell))


def _response(cell: Any) -> str:
    if isinstance(cell, dict) and "content" in cell:
        return _content(cell)
    return cell if isinstance(cell, str) else cell_text(cell)


def _content(message: dict[str, Any]) -> str:
    content = message.get("content")
    return content if isinstance(content, str) else text_of(message)


def _messages(given: Mapping[str, Any]) -> list[dict[str, str]]:
    present = [given[key] for key in ("messages", "question") if not _is_absent(given.get(key))]
    parsed = messages_in(present[0]) if present and as_list(present[0]) else []
    messages = [{"role": message["role"], "content": _content(message)} for message in parsed]
    if system := cell_text(given.get("system")):
        others = [message for message in messages if message["role"] != "system"]
        messages = [{"role": "system", "content": system}, *others]
    return messages


def _context(cell: Any) -> str:
    """A text, a record, or a list of those. CSV holds the last two as JSON or as Python's print."""
    if _is_absent(cell) or (isinstance(cell, str) and cells.is_missing(cell)):
        return ""
    passages = (_passage(entry) for entry in as_list(cell) if not _is_absent(entry))
    return "\n\n".join(passage for passage in passages if passage)


def _passage(entry: Any) -> str:
    if isinstance(entry, str) and entry.lstrip().startswith("{"):
        for parse in (json.loads, ast.literal_eval):
            with suppress(RecursionError, SyntaxError, TypeError, ValueError):
                if isinstance(parsed := parse(entry.strip()), dict):
                    return _passage(parsed)
    if isinstance(entry, Mapping):
        texts = [entry[key] for key in _TEXT_KEYS if isinstance(entry.get(key), str)]
        if texts and entry.keys() <= _DOCUMENT_KEYS:
            return f"{entry.get('title') or ''}\n{texts[0]}".strip()
        entry = dict(entry)
    if isinstance(entry, dict | list | tuple | np.ndarray):
        return json.dumps(entry, ensure_ascii=False, default=_as_json)
    return entry.strip() if isinstance(entry, str) else cell_text(entry)


def _as_json(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
