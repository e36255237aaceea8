"""From an endpoint's completions to an answer for the arbiter, read as `collect` reads it."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from metasense.endpoints.confidence import blank_stated_confidence
from metasense.endpoints.prompt import listed_choices
from metasense.endpoints.reading import ChatAnswer, read_answer
from metasense.endpoints.settings import ConfidenceSource
from metasense.gateway.daily_cap import Completed
from metasense.selection.answers import Answer

_LONGEST_PREDICTION = 200  # characters


@dataclass
class ReadReply:
    """Of one expert.

    Attributes:
        completion: What the application gets, if this expert is chosen.
        answer: None if the reply was refused, cut short or empty.
        notes: For the journal: its `status`, and what it takes to hold a label to it.
    """

    completion: dict[str, Any]
    answer: Answer | None
    notes: dict[str, Any] = field(default_factory=dict)


def read_reply(
    samples: list[Completed], source: ConfidenceSource | None, question: str
) -> ReadReply:
    """`samples` are several only for a confidence by agreement."""
    completion = samples[0][0]
    if calls := _tool_calls(completion):
        confidence = None
        if source == "agreement":
            confidence = sum(_tool_calls(other) == calls for other, _ in samples) / len(samples)
        answer = Answer(confidence, _digest(calls))
        return ReadReply(completion, answer, {"status": "answered", "is_digest": True})

    choices = listed_choices(question)
    found = _read(samples, source, choices, question) if {"A", "B"} <= choices.keys() else None
    # A prompt may letter a list that is no set of choices.
    if found is None or found.prediction is None:
        choices = {}
        found = _read(samples, source, choices, question)
    if source == "agreement":
        texts = [_read([sample], source, choices, question).text for sample in samples]
        completion = samples[texts.index(found.text)][0]
    if source == "stated":
        completion = _without_stated_confidence(completion)
    notes: dict[str, Any] = {"status": found.status}
    if (prediction := found.prediction) is None:
        return ReadReply(completion, None, notes)
    if choices:
        letter = next(letter for letter, text in choices.items() if text == prediction)
        notes |= {"letter": letter, "letters": list(choices)}
    if len(prediction) > _LONGEST_PREDICTION:
        # A long reply may quote the prompt. Its digest still shows whether two experts agree.
        prediction, notes["is_digest"] = _digest(prediction), True
    return ReadReply(completion, Answer(found.confidence if source else None, prediction), notes)


def _read(
    samples: list[Completed],
    source: ConfidenceSource | None,
    choices: dict[str, str],
    question: str,
) -> ChatAnswer:
    return read_answer([reply for _, reply in samples], source or "logprobs", choices, question)


def _tool_calls(completion: dict[str, Any]) -> str:
    """Their names and arguments, without the ids that differ in every reply. Empty if none."""
    message = completion["choices"][0].get("message") or {}
    calls = [call.get("function") or call.get("custom") for call in message.get("tool_calls") or []]
    if message.get("function_call"):
        calls.append(message["function_call"])
    return "".join(json.dumps(calls, sort_keys=True).split()) if calls else ""


def _digest(text: str) -> str:
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"


def _without_stated_confidence(completion: dict[str, Any]) -> dict[str, Any]:
    """The last line, if that is all that it holds. The application did not ask for it."""
    choice = completion["choices"][0]
    content = (choice.get("message") or {}).get("content")
    if not isinstance(content, str):
        return completion
    rest, _, last_line = content.rstrip().rpartition("\n")
    if not rest or blank_stated_confidence(last_line).strip(" *_."):
        return completion
    message = choice["message"] | {"content": rest.rstrip()}
    return completion | {"choices": [choice | {"message": message}]}
