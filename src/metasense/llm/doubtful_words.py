"""Mark the words of a response that a language model finds improbable."""

import math
import re

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from metasense.llm.response_score import Span

_WORD = re.compile(r"\w+(?:[-.,'\u2019]\w+)*")
_LEAST_DOUBT = 0.9


def doubtful_spans(
    response: str, asked: str, offsets: list[tuple[int, int]], log_probs: list[float]
) -> list[Span]:
    """Neighbouring doubtful words make one span. The lists have an entry for each token.

    Stop words and words from `asked` are passed over, since they show style and not knowledge.
    """
    # A token counts once, at its last character, since it may start with the space before a word.
    by_character = [0.0] * len(response)
    for (_, end), log_prob in zip(offsets, log_probs, strict=True):
        if end > 0:
            by_character[end - 1] += log_prob
    passed_over = ENGLISH_STOP_WORDS | set(_WORD.findall(asked.casefold()))
    spans: list[Span] = []
    for word in _WORD.finditer(response):
        start, end = word.span()
        doubt = -math.expm1(sum(by_character[start:end]))
        if doubt < _LEAST_DOUBT or word[0].casefold() in passed_over:
            continue
        if spans and response[spans[-1].end : start] == " ":
            before = spans.pop()
            start, doubt = before.start, max(doubt, before.doubt)
        spans.append(Span(start, end, response[start:end], doubt))
    return spans
