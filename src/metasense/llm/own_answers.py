"""The answer that a model would give without the choices, as a rival to them all.

A head compares choices, so beside "a wet sock" it is sure of London as the capital of France.
That the model would have said Paris shows only when it is asked freely.
"""

from dataclasses import replace
from typing import Any

from metasense.datasets.grading import normalised
from metasense.datasets.question import Question
from metasense.llm.generation import answer_text, generate
from metasense.llm.packing import tokenize
from metasense.llm.settings import Limits, PromptStyle

_MOST_TOKENS = 4  # a longer answer is too likely to be a choice in other words
_LETTERS_IN_A_STEM = 5


def own_answers(
    model: Any, tokenizer: Any, questions: list[Question], limits: Limits, style: PromptStyle
) -> list[tuple[str, float]]:
    """Each question's short answer, and its probability. That is 0 if the answer did not end."""
    without_choices = [replace(question, choices=[]) for question in questions]
    brief = style.model_copy(update={"long_answers": False})
    tokenized = tokenize(without_choices, tokenizer, limits, brief)
    written, scores = generate(
        model, tokenizer, tokenized, min(_MOST_TOKENS, limits.max_new_tokens)
    )
    return [
        (answer_text(tokenizer, one.choices[0]), 0.0 if one.answer_is_cut else probability)
        for one, probability in zip(written, scores.summed[:, 0].exp().tolist(), strict=True)
    ]


def highest_confidence(choices: list[str], own_answer: str, probability: float) -> float:
    """What an own answer leaves for any choice, if it shares no word with one."""
    is_a_choice = any(_stems(own_answer) & _stems(choice) for choice in choices)
    return 1.0 if is_a_choice else 1 - probability


def _stems(text: str) -> set[str]:
    return {word[:_LETTERS_IN_A_STEM].removesuffix("s") for word in normalised(text).split()}
