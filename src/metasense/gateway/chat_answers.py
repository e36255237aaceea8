"""From an endpoint's completions to an answer for the arbiter, read as `collect` reads it."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from metasense.datasets.grading import normalised
from metasense.endpoints.confidence import blank_stated_confidence
from metasense.endpoints.graders import matches
from metasense.endpoints.reading import ChatAnswer, read_answer
from metasense.endpoints.settings import ConfidenceSource
from metasense.errors import MetasenseError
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
    samples: list[Completed],
    source: ConfidenceSource | None,
    question: str,
    choices: dict[str, str],
) -> ReadReply:
    """`samples` are several only for a confidence by agreement. `choices` are the chat's own."""
    completion = samples[0][0]
    if calls := _tool_calls(completion):
        confidence = None
        if source == "agreement":
            confidence = sum(_tool_calls(other) == calls for other, _ in samples) / len(samples)
        answer = Answer(confidence, _digest(calls))
        return ReadReply(completion, answer, {"status": "answered", "is_digest": True})

    found = _read(samples, source, choices, question) if choices else None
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
        # Digests, since the other choices are a part of the prompt.
        digests = {key: _digest(normalised(text)) for key, text in choices.items()}
        notes |= {"letter": letter, "choices": digests}
    if len(prediction) > _LONGEST_PREDICTION:
        # A long reply may quote the prompt. Its digest still shows whether two experts agree.
        prediction, notes["is_digest"] = _digest(prediction), True
    return ReadReply(completion, Answer(found.confidence if source else None, prediction), notes)


def held_to_label(
    notes: dict[str, Any], prediction: str | None, label: str, question: str
) -> bool | None:
    """Whether a reply was right, as `collect` grades it, or None if a label cannot tell."""
    if notes["status"] != "answered":
        return False
    letter = label.strip("(). ").upper()
    if choices := notes.get("choices"):
        named = [key for key, digest in choices.items() if digest == _digest(normalised(label))]
        if letter not in choices and not named:
            raise MetasenseError(
                f"The label {label!r} is neither the letter nor the text of one of the choices "
                f"{', '.join(choices)}. If the right answer is none of them, give correct."
            )
        return notes["letter"] in ([letter] if letter in choices else named)
    if prediction is None or notes.get("is_digest") or prediction.startswith(("{", "[", "json\n")):
        return None
    # A letter among words may be an article, or name a choice that we did not find.
    if len(letter) == 1 and letter.isalpha() and len(prediction.strip("().")) > 1:
        return None
    return matches(prediction, [label], question)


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
