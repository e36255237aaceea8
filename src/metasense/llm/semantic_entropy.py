"""Group sampled answers by their meaning, and measure how much they disagree.

This is the discrete semantic entropy of Farquhar, Kossen, Kuhn and Gal (2024). Two answers mean
the same if each entails the other, as a small classifier of entailment judges it.
"""

import re
from collections import Counter
from itertools import combinations

import numpy as np
import torch
import transformers
from scipy.stats import entropy

from metasense.datasets.grading import normalised
from metasense.hardware import Hardware
from metasense.hub import model_folder
from metasense.pretrained import load_pretrained, loading

ENTAILMENT_MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
_PAIRS_AT_ONCE = 64
# Not after an initial or a title, as in J. Smith or St. Louis.
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s+|\s*\n\s*")
_LONGEST_QUESTION = 400  # in characters. Its end is kept, so that the answers have room.


class Meanings:
    """The classifier of entailment, loaded once."""

    def __init__(self, hardware: Hardware) -> None:
        folder = model_folder(ENTAILMENT_MODEL)
        with loading(ENTAILMENT_MODEL):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
            classifier = transformers.AutoModelForSequenceClassification
            self._model, _ = load_pretrained(classifier, folder, dtype=hardware.dtype)
        self._model.to(hardware.device).eval()

    def clusters(self, question: str, answers: list[str]) -> list[int]:
        """A number for each answer's meaning. Each is compared with the founders of clusters."""
        first_written: dict[str, str] = {}
        for answer in answers:
            first_written.setdefault(normalised(answer), answer)
        texts = [f"{question[-_LONGEST_QUESTION:]} {answer}" for answer in first_written.values()]
        one_way = self._entailed(texts, list(combinations(range(len(texts)), 2)))
        both_ways = self._entailed(texts, [(later, earlier) for earlier, later in one_way])
        founder_of: list[int] = []
        for place in range(len(texts)):
            alike = [founder for founder in founder_of if (place, founder) in both_ways]
            founder_of.append(min(alike, default=place))
        by_wording = dict(zip(first_written, founder_of, strict=True))
        return [by_wording[normalised(answer)] for answer in answers]

    @torch.no_grad()
    def _entailed(self, texts: list[str], pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """The pairs whose first text entails their second."""
        entailment = self._model.config.label2id["entailment"]
        verdicts = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            batch = pairs[start : start + _PAIRS_AT_ONCE]
            inputs = self._tokenizer(
                [texts[premise] for premise, _ in batch],
                [texts[hypothesis] for _, hypothesis in batch],
                padding=True,
                truncation=True,
                split_special_tokens=True,
                return_tensors="pt",
            )
            logits = self._model(**inputs.to(self._model.device)).logits
            verdicts += (logits.argmax(dim=1) == entailment).tolist()
        return [pair for pair, is_entailed in zip(pairs, verdicts, strict=True) if is_entailed]


def as_long_as(response: str, sample: str) -> str:
    """As many of the sample's sentences as the response has. One that says more is not entailed."""
    n_sentences = len(_SENTENCE_BREAK.split(response.strip()))
    return " ".join(_SENTENCE_BREAK.split(sample)[:n_sentences])


def semantic_entropy(clusters: list[int]) -> float:
    """In nats, of the clusters' shares of the samples."""
    return float(entropy(list(Counter(clusters).values())))


def semantic_confidence(of_response: int, of_samples: list[int]) -> float:
    """exp(−entropy), or the share of samples that mean what the response does, if that is lower.

    The entropy alone judges the question, and would trust a wrong answer to an easy one. The share
    is never the lower of the two for a response with the commonest meaning.
    """
    share = of_samples.count(of_response) / len(of_samples)
    confidence = min(np.exp(-semantic_entropy(of_samples)), share)
    # A few samples cannot show certainty.
    margin = 0.5 / (len(of_samples) + 1)
    return float(np.clip(confidence, margin, 1 - margin))
