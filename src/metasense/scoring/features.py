"""All that a head sees of a response, and the inputs of each of its three steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from metasense.arrays import Floats
from metasense.scoring.lexical import SourceIndex, word_features
from metasense.scoring.reader import Phrases, SourceReading
from metasense.scoring.words import Words, split_words

_TINY = 1e-6


@dataclass(frozen=True)
class Features:
    """Of one response.

    `lexical` has a row for each word, and a column for each of its names. `source_state` is a mean
    over a source of `source_phrases` phrases.
    """

    words: Words
    lexical: NDArray[np.float32]
    lexical_names: tuple[str, ...]
    phrases: Phrases
    source_state: NDArray[np.float32]
    source_phrases: int

    def support(self) -> NDArray[np.float32]:
        """For each phrase, how it relates to the source."""
        columns = [self.phrases.attention, self.phrases.similarity]
        return np.hstack([*columns, self.words.by_phrase(self.lexical)], dtype=np.float32)

    def states(self) -> NDArray[np.float32]:
        """For each phrase, what it says, in the reader's terms."""
        return self.phrases.states.astype(np.float32)


def features_of(
    question: str, source: str, responses: Sequence[str], reading: SourceReading
) -> list[Features]:
    """`reading` is what the reader gave for these texts."""
    index = SourceIndex(source)
    found = []
    for response, phrases in zip(responses, reading.responses, strict=True):
        words = split_words(response)
        named = word_features(words, index, question)
        lexical = np.stack(list(named.values()), axis=1, dtype=np.float32)
        of_source = reading.source_state, index.n_phrases
        found.append(Features(words, lexical, tuple(named), phrases, *of_source))
    return found


def word_inputs(features: Features, probes: Sequence[Floats]) -> NDArray[np.float32]:
    """For each word: its own features, and each probe's score of its phrase and of those around."""
    words = features.words
    columns: list[NDArray[np.floating]] = [features.lexical]
    columns.append(features.phrases.similarity[words.phrase])
    for probe in probes:
        own = probe[words.phrase]
        of_sentences = np.bincount(words.sentence, own) / np.bincount(words.sentence)
        of_response = np.full(len(own), own.mean())
        columns += [own, running_mean(own, 4), of_sentences[words.sentence], of_response]
    return np.column_stack(columns).astype(np.float32)


def doubt_summary(word_log_odds: Floats) -> Floats:
    """The worst word, the worst five in a row, the expected count, and the length."""
    doubt = expit(word_log_odds).clip(_TINY, 1 - _TINY)
    worst_run = running_mean(doubt, 2).max()
    return np.array([logit(doubt.max()), logit(worst_run), np.log(doubt.sum()), np.log(len(doubt))])


def running_mean(values: Floats, reach: int) -> Floats:
    """Over each value and up to `reach` on either side."""
    sums = np.concatenate([[0], np.cumsum(values, dtype=float)])
    places = np.arange(len(values))
    starts, ends = (places - reach).clip(0), (places + reach + 1).clip(max=len(values))
    return (sums[ends] - sums[starts]) / (ends - starts)
