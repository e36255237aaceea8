"""A small language model reads a source and its responses, and gives features of each phrase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn import functional

from metasense.errors import MetasenseError
from metasense.fingerprints import sha256
from metasense.hardware import Hardware, memory_advice
from metasense.hub import model_folder
from metasense.llm.architectures import longest_input
from metasense.llm.base_model import model_skeleton
from metasense.pretrained import SMALLER_MODEL, load_pretrained, loading
from metasense.scoring.attention import IMPLEMENTATION, Lookback
from metasense.scoring.words import Words, split_words

# In tokens. All of RAGTruth's sources and responses that the shipped head saw fit in one part.
SOURCE_PART = 2304
_SOURCE_OVERLAP = 192
_RESPONSE_PART = 512
_LONGEST_QUESTION = 256
_RESPONSE_TOKENS_IN_A_PASS = 3072
_LONGEST_INPUT = SOURCE_PART + _RESPONSE_PART + 2 * _LONGEST_QUESTION
# As shares of the model's depth. The last layers told little more, so they are not run.
_STATE_DEPTHS = (16 / 30, 20 / 30)
_SIMILARITY_DEPTHS = tuple(layer / 30 for layer in range(0, 25, 4))
_ARCHITECTURES = ("llama", "mistral", "qwen2")
_LEAST_WEIGHT = 1e-6


class Phrases(NamedTuple):
    """What the reader gives for one response. Each array has a row for each phrase.

    Attributes:
        attention: Four measures of where each head looks; see `Lookback`.
        similarity: At several depths, the cosine with the most similar of the source's states.
        states: Hidden states at two depths.
    """

    attention: NDArray[np.float16]
    similarity: NDArray[np.float16]
    states: NDArray[np.float16]


@dataclass(frozen=True)
class SourceReading:
    """A source, and the responses that were read with it.

    Attributes:
        responses: In the order given.
        source_state: The mean hidden state of the source's tokens.
        n_parts: How many parts the source was read in.
        question_is_cut: Whether only the end of the question was read.
    """

    responses: list[Phrases]
    source_state: NDArray[np.float32]
    n_parts: int = 1
    question_is_cut: bool = False


@dataclass(frozen=True)
class _Piece:
    """Up to `_RESPONSE_PART` tokens of a response, and the phrase that each belongs to."""

    response: int
    tokens: list[int]
    phrase: torch.Tensor


def check_reader(name: str) -> None:
    """Refuse a model whose attention `scoring.attention` would not compute rightly."""
    skeleton = model_skeleton(name, max_length=1)
    model_type = skeleton.config.model_type
    if model_type not in _ARCHITECTURES:
        raise MetasenseError(
            f"Model {name} is a {model_type}. A reader must be a {', '.join(_ARCHITECTURES)} model."
        )
    if (longest := longest_input(skeleton)) < _LONGEST_INPUT:
        raise MetasenseError(
            f"Model {name} attends over {longest} tokens, and a reader needs {_LONGEST_INPUT}."
        )


def weights_digests(name: str) -> list[str]:
    """They tell whether a model is the one that a head was trained with."""
    return [sha256(file) for file in sorted(model_folder(name).glob("*.safetensors"))]


class Reader:
    """`name` is a Hub model or a folder. One thread at a time may use it."""

    def __init__(self, name: str, hardware: Hardware) -> None:
        check_reader(name)
        folder = model_folder(name)
        with memory_advice(f"loading {name} on {hardware}", SMALLER_MODEL), loading(name):
            self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(
                folder, trust_remote_code=False
            )
            self._model, _ = load_pretrained(transformers.AutoModel, folder, dtype=hardware.dtype)
            self._model.set_attn_implementation(IMPLEMENTATION)
            self._depth = len(self._model.layers)
            del self._model.layers[self._layer_at(_SIMILARITY_DEPTHS[-1]) :]
            self._model.to(hardware.device).eval()

        self._states: dict[int, torch.Tensor] = {}
        givers = [self._model.embed_tokens, *self._model.layers]
        for layer in {self._layer_at(depth) for depth in (*_STATE_DEPTHS, *_SIMILARITY_DEPTHS)}:
            givers[layer].register_forward_hook(partial(self._keep_state, layer))

    @torch.inference_mode()
    @memory_advice("reading a source", SMALLER_MODEL)
    def read(self, question: str, source: str, responses: Sequence[str]) -> SourceReading:
        """The source must not be empty, and each response must have a word.

        A long source is read in parts, and each phrase keeps the part that is most like it.
        """
        words = [split_words(response) for response in responses]
        pieces = list(self._pieces(responses, words))
        asked = self._encoded(f"{question}\n\n").input_ids if question else []
        before, after = self._around_the_source(asked[-_LONGEST_QUESTION:])
        best: list[Phrases] = []
        source_states = []
        for part in _parts(self._encoded(source).input_ids):
            place = slice(len(before), len(before) + len(part))
            read, source_state = self._read_part(before + part + after, place, pieces, words)
            best = list(map(_closer, best, read, words)) if best else read
            source_states.append(source_state)
        self._states.clear()
        return SourceReading(
            best,
            source_state=torch.stack(source_states).mean(dim=0).cpu().numpy(),
            n_parts=len(source_states),
            question_is_cut=len(asked) > _LONGEST_QUESTION,
        )

    def _layer_at(self, depth: float) -> int:
        """How many layers a state at that depth has passed."""
        return round(depth * self._depth)

    def _keep_state(self, layer: int, _module: Any, _inputs: Any, output: torch.Tensor) -> None:
        self._states[layer] = output[0]

    def _encoded(self, text: str) -> Any:
        # In a user's text, `<|im_end|>` is text.
        return self._tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )

    def _around_the_source(self, question: list[int]) -> tuple[list[int], list[int]]:
        """The prompt's tokens before the source, and after it."""
        request = "\0Use only this source:\n\n\0"
        prompt = f"Task: {request}\n\nResponse:\n"
        if self._tokenizer.chat_template:
            prompt = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": request}], tokenize=False, add_generation_prompt=True
            )
        opening, instruction, closing = (
            self._tokenizer(text, add_special_tokens=False).input_ids for text in prompt.split("\0")
        )
        return opening + question + instruction, closing

    def _pieces(self, responses: Sequence[str], words: list[Words]) -> Iterator[_Piece]:
        for number, (response, own) in enumerate(zip(responses, words, strict=True)):
            encoded = self._encoded(response)
            # Punctuation goes with the word before it.
            last_characters = [end - 1 for _, end in encoded.offset_mapping]
            word = np.searchsorted(own.starts, last_characters, side="right") - 1
            phrase = torch.from_numpy(own.phrase[word.clip(0)])
            for start in range(0, len(phrase), _RESPONSE_PART):
                part = slice(start, start + _RESPONSE_PART)
                yield _Piece(number, encoded.input_ids[part], phrase[part])

    def _read_part(
        self, prompt: list[int], source: slice, pieces: list[_Piece], words: list[Words]
    ) -> tuple[list[Phrases], torch.Tensor]:
        """Each response's phrases, and the mean state of this part of the source."""
        sums: dict[int, torch.Tensor] = {}
        counts = [torch.zeros(own.phrase[-1] + 1) for own in words]
        for batch in _passes(pieces):
            features = self._token_features(prompt, source, [piece.tokens for piece in batch])
            widths = [feature.shape[1] for feature in features]
            by_piece = torch.cat(features, dim=1).cpu().split([len(p.tokens) for p in batch])
            for piece, rows in zip(batch, by_piece, strict=True):
                count = counts[piece.response]
                total = sums.setdefault(piece.response, torch.zeros(len(count), sum(widths)))
                total.index_add_(0, piece.phrase, rows)
                count += torch.bincount(piece.phrase, minlength=len(count))
        phrases = []
        for number, count in enumerate(counts):
            means = (sums.pop(number) / count.clamp(min=1)[:, None]).half()
            if not means.isfinite().all():
                raise MetasenseError("The reader's numbers overflowed. Set the precision to fp32.")
            phrases.append(Phrases(*(part.numpy() for part in means.split(widths, dim=1))))
        return phrases, self._scaled_states(source).mean(dim=0)

    def _token_features(
        self, prompt: list[int], source: slice, responses: list[list[int]]
    ) -> list[torch.Tensor]:
        """One forward pass. It gives the arrays of `Phrases`, with a row for each token."""
        tokens, positions, places = list(prompt), list(range(len(prompt))), []
        for response in responses:
            places.append(slice(len(tokens), len(tokens) + len(response)))
            tokens += response
            positions += range(len(prompt), len(prompt) + len(response))
        ids, position_ids = torch.tensor([tokens, positions], device=self._model.device)
        lookback = Lookback(ids, len(prompt), source, places)
        self._model(ids[None], position_ids=position_ids[None], use_cache=False, lookback=lookback)

        # To (4, tokens, the heads of all layers).
        weights = torch.cat(lookback.noted, dim=1).mT.clamp(min=_LEAST_WEIGHT)
        *shares, on_same_token = weights
        attention = torch.cat([*(share.log() for share in shares), on_same_token.sqrt()], dim=1)
        answered = slice(len(prompt), None)
        similarity = [self._similarity(depth, answered, source) for depth in _SIMILARITY_DEPTHS]
        return [attention, torch.stack(similarity, dim=1), self._scaled_states(answered)]

    def _similarity(self, depth: float, responses: slice, source: slice) -> torch.Tensor:
        states = self._states[self._layer_at(depth)].float()
        directions = functional.normalize(states - states[source].mean(dim=0))
        return (directions[responses] @ directions[source].T).amax(dim=1)

    def _scaled_states(self, places: slice) -> torch.Tensor:
        states = [self._states[self._layer_at(depth)][places].float() for depth in _STATE_DEPTHS]
        return torch.cat([functional.rms_norm(state, state.shape[1:]) for state in states], dim=1)


def _parts(tokens: list[int]) -> Iterator[list[int]]:
    """Of about one length, and overlapping, so that a sentence at a border is whole in one."""
    n_fresh = max(len(tokens) - _SOURCE_OVERLAP, 1)
    n_parts = -(-n_fresh // (SOURCE_PART - _SOURCE_OVERLAP))
    step = -(-n_fresh // n_parts)
    for start in range(0, n_fresh, step):
        yield tokens[start : start + step + _SOURCE_OVERLAP]


def _passes(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    n_tokens = 0
    for piece in pieces:
        if n_tokens + len(piece.tokens) > _RESPONSE_TOKENS_IN_A_PASS:
            yield batch
            batch, n_tokens = [], 0
        batch.append(piece)
        n_tokens += len(piece.tokens)
    yield batch


def _closer(first: Phrases, second: Phrases, words: Words) -> Phrases:
    """For each phrase, the reading whose source is more like the phrase and its sentence."""
    gain = (second.similarity.astype(float) - first.similarity).mean(axis=1)
    sentence = words.sentence[words.phrase_starts]
    sentence_gain = np.bincount(sentence, gain) / np.bincount(sentence)
    takes_second = (gain + sentence_gain[sentence] > 0)[:, None]
    return Phrases(*(np.where(takes_second, b, a) for a, b in zip(first, second, strict=True)))
