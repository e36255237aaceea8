"""What we keep of a chat completion."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple

from metasense.endpoints.failures import RequestFailure
from metasense.errors import MetasenseError

_FILTERED = ("content_filter", "refusal")
# Local servers take words such as EMPTY for a key, and an answer may have those too.
_SHORTEST_REAL_KEY = 12


class Token(NamedTuple):
    utf8: bytes  # a token may hold only part of a character
    logprob: float | None


@dataclass(frozen=True)
class Reply:
    """One reply of an endpoint. What the server did not report is None."""

    text: str
    tokens: tuple[Token, ...] | None = None
    is_cut: bool = False  # by the limit on tokens
    refusal: str | None = None  # why the server or the model would not answer
    input_tokens: int | None = None
    output_tokens: int | None = None
    seconds: float | None = None


def read_completion(
    content: bytes, key: str | None, address: str, seconds: float
) -> tuple[dict[str, Any], Reply]:
    """The JSON that an endpoint sent with status 200, and what we keep of it."""
    try:
        completion = read_json(content, key)
        reply = reply_from(completion, seconds)
    except ValueError:
        raise MetasenseError(
            f"{address} did not answer as OpenAI's chat API does. Check url."
        ) from None
    if completion["choices"][0].get("finish_reason") in ("error", "abort"):
        raise RequestFailure(None, "the model failed in the middle of a reply")
    return completion, reply


def read_json(content: bytes, key: str | None) -> Any:
    """A completion or one of its chunks, with the key taken out. An error in it is raised."""
    text = content.decode(errors="replace")
    if key and len(key) >= _SHORTEST_REAL_KEY:
        text = text.replace(key, "[key]")
    document = json.loads(text)
    if isinstance(document, dict) and document.get("error"):
        raise RequestFailure.from_response(200, text, None, key)
    return document


def reply_from(completion: Any, seconds: float | None = None) -> Reply:
    """Read the JSON of a chat completion. Raises ValueError if it is something else."""
    try:
        choice = completion["choices"][0]
        finish_reason = choice.get("finish_reason")
        is_filtered = finish_reason in _FILTERED
        message = {} if is_filtered else choice["message"]
        entries = (choice.get("logprobs") or {}).get("content")
        input_tokens, output_tokens = _usage(completion.get("usage") or {})
        refusal = "the model declined" if message.get("refusal") else None
        return Reply(
            text=_text(message.get("content")),
            tokens=tuple(map(_token, entries)) if entries else None,
            is_cut=finish_reason == "length",
            refusal=finish_reason if is_filtered else refusal,
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            seconds=seconds,
        )
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("not a chat completion") from error


def _text(content: Any) -> str:
    if isinstance(content, list):
        # Mistral sends its reasoning as parts of another type.
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    # JSON can hold half of a surrogate pair, which no file can.
    return (content or "").encode(errors="replace").decode()


def _token(entry: dict[str, Any]) -> Token:
    listed = entry.get("bytes")
    utf8 = bytes(listed) if isinstance(listed, list) else entry["token"].encode(errors="replace")
    logprob = entry.get("logprob")
    return Token(utf8, float(logprob) if isinstance(logprob, int | float) else None)


def _usage(usage: dict[str, Any]) -> tuple[int | None, int | None]:
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    # No prompt has 0 tokens: that is how some servers say that they did not count.
    if not (isinstance(read, int) and isinstance(written, int) and read > 0 and written >= 0):
        return None, None
    # Some servers bill for reasoning, and count it in the total alone.
    return read, max(written, int(usage.get("total_tokens") or 0) - read)
