"""Read labelled sources into examples, one source at a time, so that the work can resume."""

import logging
from collections.abc import Sequence
from functools import partial

import safetensors.numpy

from metasense.datasets.ragtruth import LabelledSource
from metasense.progress import UNKEPT, Progress
from metasense.scoring.cleaning import clean_text, cleaned
from metasense.scoring.features import features_of
from metasense.scoring.head_fit import Example
from metasense.scoring.reader import Phrases, Reader, SourceReading
from metasense.scoring.words import split_words

_SOURCES_BETWEEN_NOTES = 50
log = logging.getLogger(__name__)


def read_examples(
    reader: Reader, sources: Sequence[LabelledSource], progress: Progress = UNKEPT
) -> list[Example]:
    """A response without a word has nothing to learn from, and is left out."""
    examples = []
    for number, source in enumerate(sources):
        if number % _SOURCES_BETWEEN_NOTES == 0:
            log.info("Reading source %d of %d.", number + 1, len(sources))
        question, context = clean_text(source.question), clean_text(source.context)
        labelled = [response for response in source.responses if split_words(response.text)]
        if not (labelled and context):
            continue
        responses = [cleaned(response.text) for response in labelled]
        texts = [response.text for response in responses]
        stored = progress.piece(number, partial(_read, reader, question, context, texts))
        features = features_of(question, context, texts, _unpacked(stored, len(texts)))
        for response, given, own in zip(responses, labelled, features, strict=True):
            spans = [response.cleaned_range(*span) for span in given.unsupported]
            examples.append(Example(source.name, source.task, own, spans))
    return examples


def _read(reader: Reader, question: str, context: str, responses: list[str]) -> bytes:
    return packed(reader.read(question, context, responses))


def packed(reading: SourceReading) -> bytes:
    arrays = {"source_state": reading.source_state}
    for number, phrases in enumerate(reading.responses):
        arrays |= {f"{number}.{name}": array.copy() for name, array in phrases._asdict().items()}
    return safetensors.numpy.save(arrays)


def _unpacked(stored: bytes, n_responses: int) -> SourceReading:
    arrays = safetensors.numpy.load(stored)
    responses = [
        Phrases(*(arrays[f"{number}.{name}"] for name in Phrases._fields))
        for number in range(n_responses)
    ]
    return SourceReading(responses, arrays["source_state"])
