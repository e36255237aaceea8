"""A prompt as it is sent: the user's text, the choices, and how to reply."""

import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_LISTED_CHOICE = re.compile(
    r"(?<!\S)\(?([A-J])[.):][ \t]+(.+?)(?=[,;]?\s+\(?[A-J][.):]\s|\s*$)", re.MULTILINE
)
_CONFIDENCE_LINE = "Confidence: <the chance that it is right, 0 to 100>%"


@dataclass(frozen=True)
class Prompt:
    """What is sent, and what it takes to read the reply.

    Attributes:
        messages: The chat.
        question: The user's own last words in it.
        choices: Each choice's text by its key, such as B. Empty where the answer is free.
    """

    messages: Sequence[Mapping[str, Any]]
    question: str
    choices: Mapping[str, str]


def keyed(choices: Sequence[str]) -> dict[str, str]:
    """By letters, or by numbers where there are too few of those."""
    if len(choices) <= len(string.ascii_uppercase):
        return dict(zip(string.ascii_uppercase, choices, strict=False))
    return numbered(choices)


def numbered(choices: Sequence[str]) -> dict[str, str]:
    return {str(number): choice for number, choice in enumerate(choices, 1)}


def listing(question: str, choices: Mapping[str, str]) -> str:
    return "\n".join([question, *(f"{key}. {choice}" for key, choice in choices.items())])


def listed_choices(question: str) -> dict[str, str]:
    """Those that a prompt lists itself, by their letters."""
    return dict(_LISTED_CHOICE.findall(question))


def default_instruction(
    choices: Mapping[str, str], *, states_confidence: bool, is_brief: bool = True
) -> str:
    """How to reply. Without choices or `is_brief`, the answer's form is left to the prompt."""
    if not (choices or is_brief):
        return f"End with this line:\n{_CONFIDENCE_LINE}" if states_confidence else ""
    wanted = "a few words"
    if choices:
        wanted = f"the {'number' if '1' in choices else 'letter'} of your choice"
    if states_confidence:
        return f"Reply in two lines:\nAnswer: <{wanted}>\n{_CONFIDENCE_LINE}"
    return f"Reply with the answer alone: {wanted}."


def user_message(text: str, instruction: str) -> dict[str, str]:
    return {"role": "user", "content": f"{text}\n\n{instruction}" if instruction else text}
