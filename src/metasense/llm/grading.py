"""Write a language model's graded answer as a trial."""

from typing import Any

from metasense.datasets.grading import is_right
from metasense.datasets.question import Question

__all__ = ["is_right", "trial_row"]


def trial_row(question: Question, prediction: str, correct: bool) -> dict[str, Any]:
    """The columns of a trial that do not depend on the source of its confidence."""
    return {
        "item": question.item,
        "correct": correct,
        "prediction": prediction,
        "label": question.choices[question.answer] if question.choices else question.references[0],
        "domain": question.source,
        "split": question.split,
        "form": question.form,
    }
