"""Cut a text into words, phrases and sentences, keeping each word's place in it."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Bools, Floats, Indices

_WORD = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d_]+(?:['\u2019][^\W\d_]+)?")
_SENTENCE_BREAK = re.compile(r"\n|[.!?]\S*\s")
_PHRASE_BREAK = re.compile(r"[,;:()]")
_WORDS_IN_A_PHRASE = 3


@dataclass(frozen=True)
class Words:
    """Each list and array has an entry for each word.

    Attributes:
        written: The words as the text has them.
        starts: The offset of the first character.
        ends: The offset after the last character.
        sentence: The number of its sentence, from 0.
        phrase: The number of its phrase: up to three words with no punctuation between them.
    """

    written: list[str]
    starts: Indices
    ends: Indices
    sentence: Indices
    phrase: Indices

    def __len__(self) -> int:
        return len(self.written)

    @property
    def phrase_starts(self) -> Indices:
        """The place of each phrase's first word."""
        return np.flatnonzero(np.diff(self.phrase, prepend=-1))

    def by_phrase(self, values: NDArray[np.number | np.bool_]) -> Floats:
        """Means over each phrase of an array with a row for each word."""
        sums = np.add.reduceat(values.astype(float), self.phrase_starts)
        return (sums.T / np.bincount(self.phrase)).T

    def inside(self, spans: list[tuple[int, int]]) -> Bools:
        """Which words overlap one of these ranges of characters."""
        marked = np.zeros(len(self), bool)
        for start, end in spans:
            marked |= (self.ends > start) & (self.starts < end)
        return marked


def split_words(text: str) -> Words:
    matches = list(_WORD.finditer(text))
    sentences, phrases = [], []
    sentence = phrase = in_phrase = 0
    for place, match in enumerate(matches):
        gap = text[matches[place - 1].end() : match.start()] if place else ""
        starts_sentence = bool(_SENTENCE_BREAK.search(gap))
        sentence += starts_sentence
        if starts_sentence or _PHRASE_BREAK.search(gap) or in_phrase == _WORDS_IN_A_PHRASE:
            phrase += 1
            in_phrase = 0
        in_phrase += 1
        sentences.append(sentence)
        phrases.append(phrase)
    return Words(
        written=[match[0] for match in matches],
        starts=np.array([match.start() for match in matches], np.intp),
        ends=np.array([match.end() for match in matches], np.intp),
        sentence=np.array(sentences, np.intp),
        phrase=np.array(phrases, np.intp),
    )
