"""Whether a model's answer to a row is right: by choice, by match, or by the user's function."""

from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from metasense import user_code
from metasense.datasets.grading import is_right
from metasense.datasets.question import NO_CHOICE, Question
from metasense.endpoints.prompt_file import PromptRow
from metasense.endpoints.reading import ChatAnswer
from metasense.errors import MetasenseError
from metasense.trials import cells

GradeFunction = Callable[[str, dict[str, Any]], object]
Grader = Callable[[ChatAnswer, PromptRow], bool | None]
BUILT_IN = (None, "choice", "match")


def grader_of(grade: str | GradeFunction | None) -> Grader:
    if grade in BUILT_IN:
        return _by_reference
    if callable(grade):
        return _by_function(grade, getattr(grade, "__name__", "grade"), None)
    if ":" not in str(grade):
        raise MetasenseError(f"grade must be choice, match or FILE.py:NAME, not {grade!r}.")
    reference = str(grade)
    function = user_code.load(reference)
    if not callable(function):
        raise MetasenseError(f"{reference} is not a function.")
    return _by_function(function, reference, user_code.locate(reference))


def _by_reference(answer: ChatAnswer, row: PromptRow) -> bool:
    if answer.prediction is None:
        return False
    if row.prompt.choices:
        return answer.prediction in row.references
    return matches(answer.prediction, row.references, row.prompt.question)


def matches(answer: str, references: list[str], question: str) -> bool:
    """Whether a free answer is one of the accepted texts, or holds one."""
    if cells.label(answer) in map(cells.label, references):
        return True  # as 42.0 is for 42
    return is_right(answer, Question("", "", question, [], NO_CHOICE, references=references))


def _by_function(function: GradeFunction, name: str, file: Path | None) -> Grader:
    def grade(answer: ChatAnswer, row: PromptRow) -> bool | None:
        if answer.prediction is None:
            return False
        place = f"{name} on row {row.number}"
        with user_code.blaming(place, file):
            said = answer.prediction if row.prompt.choices else answer.text
            verdict = function(said, dict(row.cells))
        if verdict is None:
            return None
        if not (isinstance(verdict, Real | np.bool_) and verdict in (0, 1)):
            raise MetasenseError(
                f"{place} gave {verdict!r:.40}, and must give True, False or None."
            )
        return bool(verdict)

    return grade
