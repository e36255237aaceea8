"""Between a whole chat completion and the chunks of a stream."""

import json
from collections.abc import Sequence
from typing import Any

Chunk = dict[str, Any]
END_OF_STREAM = b"data: [DONE]\n\n"


def joined(chunks: Sequence[Chunk]) -> dict[str, Any]:
    """The completion of a reply without tool calls."""
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or []]
    deltas = [choice.get("delta") or {} for choice in choices]
    message = {
        "role": "assistant",
        "content": "".join(delta.get("content") or "" for delta in deltas),
        "refusal": "".join(delta.get("refusal") or "" for delta in deltas) or None,
    }
    tokens = [
        token for choice in choices for token in (choice.get("logprobs") or {}).get("content") or []
    ]
    whole = {
        "index": 0,
        "message": message,
        "logprobs": {"content": tokens},
        "finish_reason": _last(choices, "finish_reason"),
    }
    return {"model": _last(chunks, "model"), "choices": [whole], "usage": _last(chunks, "usage")}


def opening_chunk(completion: dict[str, Any]) -> Chunk:
    """All of the message at once."""
    (choice,) = completion["choices"]
    delta = dict(choice.get("message") or {})
    if calls := delta.get("tool_calls"):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    part = {"index": 0, "delta": delta, "logprobs": choice.get("logprobs"), "finish_reason": None}
    return _chunk(completion, [part]) | {"metasense": completion["metasense"]}


def closing_chunks(completion: dict[str, Any], *, with_usage: bool) -> list[Chunk]:
    """Why the reply ended, and its usage if that was asked for. Each carries the decision."""
    reason = completion["choices"][0].get("finish_reason") or "stop"
    chunks = [_chunk(completion, [{"index": 0, "delta": {}, "finish_reason": reason}])]
    if with_usage:
        chunks.append(_chunk(completion, []) | {"usage": completion.get("usage")})
    return [chunk | {"metasense": completion["metasense"]} for chunk in chunks]


def as_event(chunk: Chunk) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()


def _chunk(completion: dict[str, Any], choices: list[dict[str, Any]]) -> Chunk:
    shared = {name: completion[name] for name in ("id", "created", "model")}
    return shared | {"object": "chat.completion.chunk", "choices": choices}


def _last(parts: Sequence[dict[str, Any]], name: str) -> Any:
    return next((part[name] for part in reversed(parts) if part.get(name)), None)
