"""Check responses against their context, with a reader and its head."""

from collections.abc import Sequence
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.hardware import Hardware
from metasense.llm.flags import INPUT_CUT, UNFAMILIAR_INPUT
from metasense.llm.response_score import Score, Span
from metasense.scoring.cleaning import cleaned
from metasense.scoring.features import Features, features_of
from metasense.scoring.flags import READ_IN_PARTS
from metasense.scoring.head import Head, doubtful_runs
from metasense.scoring.reader import Reader, SourceReading, weights_digests


class Grounding:
    """`reader` is a copy of the model that the head in `head_file` names, or None for that one."""

    def __init__(self, head_file: Path, reader: str | None, hardware: Hardware) -> None:
        self._head = Head.load(head_file)
        card = self._head.card
        name = reader or card.reader
        if weights_digests(name) != card.reader_sha256:
            raise MetasenseError(
                f"{name} does not have the weights that the head {head_file} was trained with. "
                f"Give --reader a copy of {card.reader} as it was then, or train a head anew."
            )
        self._reader = Reader(name, hardware)

    def score(self, question: str, context: str, responses: Sequence[str]) -> list[Score]:
        """The question and the context are clean text. Each response has a word."""
        cleaned_responses = [cleaned(response) for response in responses]
        texts = [response.text for response in cleaned_responses]
        # An application that puts the context into its prompt would have it read twice.
        if len(context) > len(question) / 2:
            question = question.replace(context, "").strip()
        reading = self._reader.read(question, context, texts)
        scores = []
        for place, features in enumerate(features_of(question, context, texts, reading)):
            confidence, doubts = self._head.judge(features)
            threshold = self._head.card.span_threshold
            spans = []
            for first, last, doubt in doubtful_runs(features.words, doubts, threshold):
                start, end = cleaned_responses[place].original_range(first, last)
                spans.append(Span(start, end, responses[place][start:end], doubt))
            scores.append(Score(confidence, spans, self._flags(features, reading)))
        return scores

    def _flags(self, features: Features, reading: SourceReading) -> list[str]:
        raised = {
            INPUT_CUT: reading.question_is_cut,
            READ_IN_PARTS: reading.n_parts > 1,
            UNFAMILIAR_INPUT: self._head.familiarity.is_unfamiliar(features),
        }
        return [flag for flag, is_raised in raised.items() if is_raised]
