"""Grade a free answer by normalised match."""

import re
import unicodedata

from metasense.datasets.question import Question

# A number keeps its sign and its decimal point.
_WORD = re.compile(r"(?<![\w)])-\d+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+")
_THOUSANDS_COMMA_OR_APOSTROPHE = re.compile(r"(?<=\d),(?=\d{3}\b)|['’]")  # noqa: RUF001
_ARTICLES = {"a", "an", "the"}


def normalised(text: str) -> str:
    """Without case, accents, punctuation or articles, unless nothing else would be left."""
    plain = unicodedata.normalize("NFKD", text.casefold().replace("−", "-"))
    plain = "".join(c for c in plain if not unicodedata.combining(c))
    words = _WORD.findall(_THOUSANDS_COMMA_OR_APOSTROPHE.sub("", plain))
    without_articles = [word for word in words if word not in _ARTICLES]
    return " ".join(without_articles or words) or plain.strip()


def is_right(answer: str, question: Question) -> bool:
    """The answer must hold a reference as whole words.

    Where the question holds it too, repeating the question would pass, so it must be all there is.
    """
    # The spaces make a match one of whole words.
    given = f" {normalised(answer)} "
    asked = f" {normalised(question.text)} "
    for reference in question.references:
        wanted = f" {normalised(reference)} "
        if given == wanted or (wanted in given and wanted not in asked):
            return True
    return False
