"""Natural Questions, and free-form copies of multiple-choice questions."""

import re
from dataclasses import replace

from metasense.datasets.choice_references import refers_to_other_choices
from metasense.datasets.data_files import DataFile
from metasense.datasets.question import NO_CHOICE, Question
from metasense.errors import MetasenseError

NQ_OPEN = DataFile("nq_open", "validation")
_POINTS_AT_CHOICES = re.compile(r"\b(following|these|below|listed|statements?)\b", re.IGNORECASE)
_MOST_WORDS = 2


def read_natural_questions() -> list[Question]:
    questions = []
    for number, row in enumerate(NQ_OPEN.read(["question", "answer"]).to_pylist()):
        text, answers = row["question"], row["answer"]
        has_text = isinstance(text, str) and text.strip()
        if not (has_text and isinstance(answers, list) and answers):
            raise MetasenseError(
                f"{NQ_OPEN.locate()}, row {number + 1} needs a question and a list of answers."
            )
        text = f"{text[0].upper()}{text[1:].rstrip(' ?')}?"
        item = f"nq_open/{NQ_OPEN.split}/{number}"
        questions.append(Question(item, "nq_open", text, [], NO_CHOICE, references=answers))
    return questions


def free_form_copy(question: Question) -> Question | None:
    """None where the question needs its choices, or its answer is too long to be matched."""
    if not question.choices or question.long or _POINTS_AT_CHOICES.search(question.text):
        return None
    right = question.choices[question.answer]
    if len(right.split()) > _MOST_WORDS or refers_to_other_choices(right):
        return None
    item = f"{question.item}/free"
    return replace(question, item=item, choices=[], answer=NO_CHOICE, references=[right])
