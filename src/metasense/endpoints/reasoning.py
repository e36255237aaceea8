"""Tell a model's reasoning from its reply."""

import re

_TAG = r"(?:seed:)?(?:think|thinking|thought|reasoning)"
_OPENING = re.compile(
    rf"<{_TAG}>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|?>(?:analysis|thought)",
    re.IGNORECASE,
)
# gpt-oss ends its reasoning with `assistantfinal`, once a server has dropped its special tokens.
_CLOSING = re.compile(
    rf"</{_TAG}>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>"
    r"|<\|channel\|>final<\|message\|>|assistantfinal",
    re.IGNORECASE,
)


def blank_reasoning(text: str) -> str:
    """The text with spaces in place of its reasoning, so that all else keeps its position.

    Reasoning may lack its opening tag, which a chat template put in the prompt. It may lack its
    closing tag, where the reply was cut short.
    """
    position = 0
    for closing in _CLOSING.finditer(text):
        opening = _OPENING.search(text, position, closing.start())
        text = blank(text, opening.start() if opening else 0, closing.end())
        position = closing.end()
    if unclosed := _OPENING.search(text, position):
        text = blank(text, unclosed.start(), len(text))
    return text


def blank(text: str, start: int, end: int) -> str:
    return text[:start] + " " * (end - start) + text[end:]
