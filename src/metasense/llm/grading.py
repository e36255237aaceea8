"""Grade a free answer by normalised match, and write an answer as a trial."""

import re
import unicodedata
from typing import Any

from metasense.datasets.question import Question

# A number keeps its sign and its decimal point.
_WORD = re.compile(r"(?<![\w)])-\d+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+")
_ARTICLES = {"a", "an", "the"}


def normalised(text: str) -> str:
    """Without case, accents, punctuation or articles, unless nothing else would be left."""
    plain = unicodedata.normalize("NFKD", text.casefold().replace("−", "-"))
    plain = "".join(c for c in plain if not unicodedata.combining(c))
    words = _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}\b)|['’]", "", plain))  # noqa: RUF001
    return " ".join([word for word in words if word not in _ARTICLES] or words) or plain.strip()


def is_right(answer: str, question: Question) -> bool:
    """The answer must hold a reference as whole words.

    Where the question holds it too, repeating the question would pass, so it must be all there is.
    """
    given, asked = (f" {normalised(text)} " for text in (answer, question.text))
    wanted = (f" {normalised(reference)} " for reference in question.references)
    return any(given == w if w in asked else w in given for w in wanted)


def trial(question: Question, prediction: str, correct: bool) -> dict[str, Any]:
    return {
        "item": question.item,
        "correct": correct,
        "prediction": prediction,
        "label": question.choices[question.answer] if question.choices else question.references[0],
        "domain": question.source,
        "split": question.split,
        "form": question.form,
    }
