"""Put a question, or a whole conversation, in the words that a model reads."""

from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from metasense.datasets.question import Question
from metasense.errors import MetasenseError, first_line
from metasense.llm.settings import PromptStyle

Message = dict[str, str]  # a role and its content

# These make a free answer short enough to be matched, with a chat model or any other.
_SHORT_ANSWERS = (
    {"role": "user", "content": "What do cows drink?"},
    {"role": "assistant", "content": "water"},
    {"role": "user", "content": "Who wrote Emma?"},
    {"role": "assistant", "content": "Jane Austen"},
)
_PLAIN_LABELS = {"system": "", "user": "Question: ", "assistant": "Answer: ", "tool": "Result: "}
ROLES = tuple(_PLAIN_LABELS)


def question_prompt(question: Question, tokenizer: Any, style: PromptStyle) -> str:
    asked = {"role": "user", "content": question.in_context}
    messages = framed([asked], style, free=not question.choices)
    return rendered(messages, tokenizer, chat=style.chat)


def framed(conversation: Sequence[Message], style: PromptStyle, *, free: bool) -> list[Message]:
    """With the style's system prompt, unless it has its own, and any examples of short answers."""
    turns = list(conversation)
    system = []
    if turns[0]["role"] == "system":
        system = [turns.pop(0)]
    elif style.system:
        system = [{"role": "system", "content": style.system}]
    examples = _SHORT_ANSWERS if free and not style.long_answers else ()
    return [*system, *examples, *turns]


def rendered(messages: Sequence[Message], tokenizer: Any, *, chat: bool) -> str:
    """The text up to where the model's answer starts."""
    if not chat:
        lines = [f"{_PLAIN_LABELS[message['role']]}{message['content']}\n" for message in messages]
        return "".join(lines) + "Answer:"
    if not tokenizer.chat_template:
        raise MetasenseError("This model has no chat template. Leave out --chat.")
    harmless = [m | {"content": _without_special_tokens(m["content"], tokenizer)} for m in messages]
    try:
        return tokenizer.apply_chat_template(harmless, tokenize=False, add_generation_prompt=True)
    except TemplateError as error:
        raise MetasenseError(
            f"The model's chat template refuses these messages: {first_line(error)}."
        ) from error


def token_ids(texts: list[str], tokenizer: Any, *, chat: bool) -> list[list[int]]:
    """Special tokens count as such in a chat prompt alone, where only the template has any."""
    options = {"add_special_tokens": False, "split_special_tokens": not chat, "verbose": False}
    return tokenizer(texts, **options).input_ids


def _without_special_tokens(text: str, tokenizer: Any) -> str:
    """A space breaks each one up, or a user's text could end its turn and speak as the model."""
    for token in tokenizer.added_tokens_decoder.values():
        if token.special:
            text = text.replace(token.content, f"{token.content[0]} {token.content[1:]}")
    return text
