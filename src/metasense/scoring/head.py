"""The head: from a response's features to each word's doubt, and to the response's confidence.

Two linear probes score each phrase. A small network turns those scores and the lexical features
into each word's chance of being unsupported. A logistic regression sums the response up.
"""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from scipy.special import expit

from metasense.arrays import Floats
from metasense.errors import MetasenseError, first_line
from metasense.files import write_bytes
from metasense.scoring.familiarity import Familiarity
from metasense.scoring.features import Features, doubt_summary, word_inputs
from metasense.scoring.words import Words
from metasense.settings import Settings

FORMAT_VERSION = 1
_METADATA_KEY = "metasense.grounding"
# A mean over few words is noisy, so it is drawn to the training mean as if by this many more.
_PRIOR_WORDS = 20
# A line fitted on the training responses is not followed further out than this many SDs.
_FARTHEST_CONTEXT = 3
_LEAST_CONFIDENCE = 1e-3


@dataclass(frozen=True)
class Scaler:
    mean: Floats
    sd: Floats

    def __call__(self, inputs: NDArray[np.floating]) -> Floats:
        return (inputs - self.mean) / self.sd


@dataclass(frozen=True)
class Linear:
    weights: Floats
    bias: Floats

    def __call__(self, inputs: NDArray[np.floating]) -> Floats:
        return inputs @ self.weights + self.bias


class Card(Settings):
    """What a head's file says of itself."""

    format: int = FORMAT_VERSION
    reader: str
    reader_sha256: list[str]
    n_responses: int
    span_threshold: float  # of a word's doubt
    response_threshold: float  # the confidence below which a verdict had the best F1 in training


@dataclass(frozen=True)
class Head:
    card: Card
    support_probe: Linear
    state_probe: Linear
    word_hidden: Linear
    word_output: Linear
    mean_state_probe: Linear
    context_scaler: Scaler
    response_output: Linear
    familiarity: Familiarity

    def judge(self, features: Features) -> tuple[float, Floats]:
        """The chance that all of the response is supported, and that each word is not."""
        states = features.states()
        probes = [self.support_probe(features.support()), self.state_probe(states)]
        hidden = self.word_hidden(word_inputs(features, probes)).clip(0)
        word_log_odds = self.word_output(hidden)
        context = response_context(features, self.mean_state_probe(states.mean(axis=0)))
        inputs = response_inputs(word_log_odds, self.context_scaler(context))
        return confidence_from(self.response_output(inputs), word_log_odds), expit(word_log_odds)

    def save(self, path: Path) -> None:
        arrays = {}
        for part in _PARTS:
            for name, values in vars(getattr(self, part)).items():
                # The directions are most of the file, and need few digits.
                dtype = np.float16 if name == "directions" else np.float32
                arrays[f"{part}.{name}"] = np.array(values, dtype, order="C")
        metadata = {_METADATA_KEY: self.card.model_dump_json()}
        write_bytes(path, safetensors.numpy.save(arrays, metadata))

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise MetasenseError(
                f"There is no file {path}. The pipeline writes a head to "
                "data/grounding/NAME/head.safetensors."
            )
        try:
            with safe_open(path, "numpy") as file:
                card = json.loads((file.metadata() or {})[_METADATA_KEY])
                if card["format"] > FORMAT_VERSION:
                    version = card["format"]
                    raise MetasenseError(f"{path} has head format {version}. Upgrade metasense.")
                parts = {name: _read_part(file, name, kind) for name, kind in _PARTS.items()}
            return cls(Card(**card), **parts)
        except (KeyError, SafetensorError, TypeError, ValidationError, ValueError) as error:
            raise MetasenseError(
                f"{path} is not a whole head of the `grounding` stage: {first_line(error)}."
            ) from error


_PARTS: dict[str, Any] = {part.name: part.type for part in fields(Head) if part.name != "card"}


def _read_part(file: Any, part: str, kind: Any) -> Any:
    arrays = [file.get_tensor(f"{part}.{field.name}").astype(float) for field in fields(kind)]
    if not all(np.isfinite(array).all() for array in arrays):
        raise ValueError(f"{part} holds numbers that are not finite")
    return kind(*arrays)


def response_context(features: Features, mean_state_score: Floats) -> Floats:
    """What kind of response this is, apart from its doubtful words."""
    return np.append(features.lexical.mean(axis=0), mean_state_score)


def response_inputs(word_log_odds: Floats, scaled_context: Floats) -> Floats:
    n_words = len(word_log_odds)
    trust = n_words / (n_words + _PRIOR_WORDS)
    context = trust * scaled_context.clip(-_FARTHEST_CONTEXT, _FARTHEST_CONTEXT)
    return np.concatenate([doubt_summary(word_log_odds), context])


def confidence_from(response_log_odds: Floats, word_log_odds: Floats) -> float:
    """Both are log odds of being unsupported. The whole is no surer than its worst word."""
    confidence = expit(-max(float(response_log_odds), word_log_odds.max()))
    return float(np.clip(confidence, _LEAST_CONFIDENCE, 1 - _LEAST_CONFIDENCE))


def doubtful_runs(words: Words, doubt: Floats, threshold: float) -> list[tuple[int, int, float]]:
    """`(start, end, doubt)` in characters, for each run of doubtful words within a sentence."""
    runs: list[list[int]] = []
    for place in np.flatnonzero(doubt >= threshold).tolist():
        last = runs[-1][-1] if runs else None
        # One sure word between two doubtful ones would only break up a claim.
        if last is not None and place - last <= 2 and words.sentence[place] == words.sentence[last]:
            runs[-1].append(place)
        else:
            runs.append([place])
    return [
        (int(words.starts[run[0]]), int(words.ends[run[-1]]), float(doubt[run].max()))
        for run in runs
    ]
