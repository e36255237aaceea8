"""Features of each word of a response that need no model: whether and how the source has it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from metasense.arrays import Bools, Floats
from metasense.scoring.words import Words, split_words

_LETTERS_IN_A_STEM = 5
_LONGEST_NGRAM = 4
_NEGATION = re.compile(r"no|not|never|none|nor|neither|without|cannot|lack\w*|\w+n't|unavailable")
_CONTRASTS = frozenset({"but", "however", "although", "though", "while"})
_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve"),
)
_CAMEL_CASE_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")
# A field of a JSON, YAML or Python record whose value says yes, no or nothing.
_FIELD = re.compile(r"""(\w+)["']?: ["']?((?i:null|none|true|yes|false|no))\b(?! \w)""")
_FIELD_VALUES = {"null": "null", "none": "null", "true": "true", "yes": "true"}
_TIME = re.compile(r"(\d\d?):(\d\d?)")


class SourceIndex:
    """What a source says, in the forms that responses are compared with."""

    def __init__(self, source: str) -> None:
        words = split_words(source)
        self.n_phrases = max(len(words.phrase_starts), 1)
        keys = _keys(words.written)
        spaced_keys = _keys(split_words(_CAMEL_CASE_JOINT.sub(" ", source)).written)
        times = {form for word in words.written for form in _twelve_hour_forms(word)}
        self.keys = {*keys, *spaced_keys, *times}
        self.stem_counts = Counter(map(_stem, [*spaced_keys, *times])) | Counter(map(_stem, keys))
        self.ngrams = {n: set(_ngrams(keys, n)) for n in range(2, _LONGEST_NGRAM + 1)}
        self.sentences_with: dict[str, set[int]] = defaultdict(set)
        for key, sentence in zip(keys, words.sentence.tolist(), strict=True):
            self.sentences_with[_stem(key)].add(sentence)
        negated = _negated(keys, words)
        self.negated_counts = Counter(_stem(keys[place]) for place in np.flatnonzero(negated))
        self.field_values = _field_values(source)


def word_features(words: Words, source: SourceIndex, question: str) -> dict[str, Floats]:
    """By name, each with a value for each word. There must be a word."""
    keys = _keys(words.written)
    stems = [_stem(key) for key in keys]
    asked = set(map(_stem, _keys(split_words(question).written)))
    counts = np.array([source.stem_counts[stem] for stem in stems])
    is_asked = np.array([stem in asked for stem in stems])
    is_content = np.array([key not in ENGLISH_STOP_WORDS for key in keys])
    is_number = np.array([key[0].isdigit() for key in keys])
    opens_sentence = np.diff(words.sentence, prepend=-1) > 0
    is_name = np.array([word[0].isupper() for word in words.written]) & ~opens_sentence
    is_new = is_content & (counts == 0) & ~is_asked
    is_negated = _negated(keys, words)
    negated_in_source = np.array([source.negated_counts[stem] for stem in stems]) / counts.clip(1)
    in_best_sentence = _in_best_sentence(stems, is_content, words, source)

    features = {
        "in_source": np.array([key in source.keys for key in keys]),
        "count_in_source": np.log1p(counts.clip(max=8)),
        "in_question": is_asked & is_content,
        "content": is_content,
        "letters": np.log([min(len(key), 16) for key in keys]),
        "number": is_number,
        "name": is_name,
        "new": is_new,
        "new_number": is_new & is_number & ~opens_sentence,
        "new_name": is_new & is_name,
        "opens_sentence": opens_sentence,
        "negated": is_negated,
        "negation_differs": is_content * (counts > 0) * np.abs(is_negated - negated_in_source),
        "in_best_sentence": in_best_sentence,
        "place": (np.arange(len(words)) + 0.5) / len(words),
        "sentence_words": np.log(np.bincount(words.sentence).clip(max=80))[words.sentence],
        "sentence_new": _share_of_sentence(is_new, is_content, words),
        "sentence_in_best": _share_of_sentence(in_best_sentence, is_content, words),
        "response_new": np.full(len(words), is_new.sum() / max(is_content.sum(), 1)),
    }
    for n, known in source.ngrams.items():
        features[f"in_{n}gram"] = _in_known_ngram(keys, known, n)
    for value in ("null", "true", "false"):
        names_it = np.array([source.field_values.get(stem) == value for stem in stems])
        features[f"affirms_{value}_field"] = names_it & ~is_negated
        features[f"denies_{value}_field"] = names_it & is_negated
    return {name: values.astype(float) for name, values in features.items()}


def _keys(written: Sequence[str]) -> list[str]:
    """One spelling for The and the, 1,000 and 1000, 4.0 and four, and 9:00 and 9."""
    keys = []
    for word in written:
        key = word.casefold().replace("\u2019", "'").removesuffix("'s")
        if key in _NUMBER_WORDS:
            key = str(_NUMBER_WORDS.index(key))
        elif key[0].isdigit():
            key = re.sub(r",|[.:]00?$|^0(?=\d)", "", key)
        keys.append(key)
    return keys


def _stem(key: str) -> str:
    return key if key[0].isdigit() else (key.removesuffix("s") or key)[:_LETTERS_IN_A_STEM]


def _twelve_hour_forms(word: str) -> list[str]:
    """A source's 17:30 supports "5:30 pm"."""
    if not (time := _TIME.fullmatch(word)):
        return []
    hour, minute = int(time[1]), int(time[2])
    return _keys([f"{hour % 12 or 12}:{minute:02}", "am" if hour < 12 else "pm"])


def _ngrams(keys: Sequence[str], n: int) -> list[tuple[str, ...]]:
    return [tuple(keys[start : start + n]) for start in range(len(keys) - n + 1)]


def _in_known_ngram(keys: Sequence[str], known: set[tuple[str, ...]], n: int) -> Bools:
    covered = np.zeros(len(keys), bool)
    for start, ngram in enumerate(_ngrams(keys, n)):
        if ngram in known:
            covered[start : start + n] = True
    return covered


def _negated(keys: Sequence[str], words: Words) -> Bools:
    """A negation holds until its sentence ends, or turns with a word such as "but"."""
    negated = np.zeros(len(keys), bool)
    for place, key in enumerate(keys):
        goes_on = place > 0 and words.sentence[place] == words.sentence[place - 1]
        inherited = goes_on and negated[place - 1] and key not in _CONTRASTS
        negated[place] = inherited or bool(_NEGATION.fullmatch(key))
    return negated


def _field_values(source: str) -> dict[str, str]:
    """`null`, `true` or `false`, by the stems that occur in the name of just one field."""
    values = defaultdict(list)
    for name, value in _FIELD.findall(source):
        spaced = _CAMEL_CASE_JOINT.sub(" ", name)
        for key in {*_keys(split_words(f"{name} {spaced}").written)} - ENGLISH_STOP_WORDS:
            values[_stem(key)].append((name, _FIELD_VALUES.get(value.lower(), "false")))
    return {stem: fields[0][1] for stem, fields in values.items() if len(set(fields)) == 1}


def _in_best_sentence(
    stems: Sequence[str], is_content: Bools, words: Words, source: SourceIndex
) -> Bools:
    """Whether a content word is in the source's sentence that is most like its own."""
    found = np.zeros(len(stems), bool)
    places_by_sentence = defaultdict(list)
    for place in np.flatnonzero(is_content).tolist():
        places_by_sentence[words.sentence[place]].append(place)
    for places in places_by_sentence.values():
        holders = [source.sentences_with.get(stems[place], set()) for place in places]
        votes = Counter(sentence for holder in holders for sentence in sorted(holder))
        for best, _ in votes.most_common(1):
            found[places] = [best in holder for holder in holders]
    return found


def _share_of_sentence(marked: Bools, among: Bools, words: Words) -> Floats:
    shares = np.bincount(words.sentence, marked) / np.bincount(words.sentence, among).clip(1)
    return shares[words.sentence]
