"""Run a transformers model on texts, which are cut to the length that it reads."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from metasense.errors import MetasenseError
from metasense.experts.settings import ExpertSettings
from metasense.hardware import Hardware
from metasense.pretrained import load_pretrained, loading

# For a model that states no length, such as T5.
_USUAL_LENGTH = 512
# RoBERTa and its kin count two positions that no token can take.
_RESERVED_POSITIONS = 2
# What a tokenizer's model_max_length is above, where its files state none.
_UNSTATED_LENGTH = 10**9
log = logging.getLogger(__name__)


class TextEncoder:
    """Gives a classifier's logits, or for a probe the mean of the last layer over the tokens."""

    def __init__(self, settings: ExpertSettings, folder: Path, hardware: Hardware) -> None:
        self._name = settings.model
        self._hardware = hardware
        self._pools = settings.head == "probe"
        self._tokenizer = load_tokenizer(settings.model, folder)
        with loading(settings.model):
            if self._pools:
                model, _ = load_pretrained(transformers.AutoModel, folder, optional=("pooler.",))
            else:
                model, _ = load_pretrained(transformers.AutoModelForSequenceClassification, folder)
        self.config = model.config
        # A decoder's classifier finds a text's end by this.
        self.config.pad_token_id = self._tokenizer.pad_token_id
        if self._pools and self.config.is_encoder_decoder:
            model = model.get_encoder()
        with loading(settings.model):
            self._model = model.to(hardware.device).eval()
        self._max_length = _max_length(self._tokenizer, self.config)
        self._n_read = 0
        self._n_cut = 0
        self._n_cut_at_last_warning = 0

    @torch.no_grad()
    def __call__(
        self, texts: Sequence[str], hypotheses: Sequence[str] | None = None
    ) -> NDArray[np.float32]:
        """A row for each text, or for each text with its hypothesis."""
        tokens = self._tokenize(
            texts,
            hypotheses,
            padding=True,
            padding_side="right",
            truncation="only_first",
            max_length=self._max_length,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self._hardware.device)
        with self._hardware.autocast():
            output = self._model(**tokens)
        if not self._pools:
            return output.logits.float().cpu().numpy()
        is_token = tokens.attention_mask[..., None].bool()
        summed = output.last_hidden_state.float().masked_fill(~is_token, 0).sum(dim=1)
        return (summed / is_token.sum(dim=1)).cpu().numpy()

    def count_cut_texts(self, texts: Sequence[str], hypotheses: Sequence[str] = ()) -> None:
        """Warn of the first text that is too long, and again whenever their number has doubled."""
        room = self._max_length - self._tokenizer.num_special_tokens_to_add(pair=bool(hypotheses))
        room -= max(self._lengths(hypotheses)) if hypotheses else 0
        if room < 1:
            raise MetasenseError(
                f"`prompt` leaves no room for a text in the {self._max_length} tokens that "
                f"{self._name} reads."
            )
        self._n_read += len(texts)
        self._n_cut += sum(length > room for length in self._lengths(texts))
        if self._n_cut >= max(2 * self._n_cut_at_last_warning, 1):
            self._n_cut_at_last_warning = self._n_cut
            log.warning(
                "%d of the first %d texts lost their end, since %s reads %d tokens.",
                self._n_cut,
                self._n_read,
                self._name,
                self._max_length,
            )

    def _lengths(self, texts: Sequence[str]) -> list[int]:
        tokens = self._tokenize(texts, None, add_special_tokens=False, verbose=False)
        return [len(row) for row in tokens.input_ids]

    def _tokenize(self, texts: Sequence[str], pairs: Sequence[str] | None, **options: Any) -> Any:
        # A decoder's tokenizer would give an empty text no token at all.
        texts = [text or " " for text in texts]
        # A "</s>" or "[SEP]" in a text is text.
        return self._tokenizer(texts, pairs, split_special_tokens=True, **options)


def load_tokenizer(name: str, folder: Path) -> Any:
    with loading(name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder, trust_remote_code=False, truncation_side="right"
        )
    # Without its files, transformers makes up a tokenizer to which every word is unknown.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise MetasenseError(
            f"Model {name} has no tokenizer. Save that into its folder too, with save_pretrained()."
        )
    if tokenizer.pad_token is None:
        tokenizer.pad_token = tokenizer.eos_token
    return tokenizer


def _max_length(tokenizer: Any, config: Any) -> int:
    positions = getattr(config, "max_position_embeddings", 0)
    stated = tokenizer.model_max_length
    if positions > 0:
        return stated if stated <= positions else positions - _RESERVED_POSITIONS
    return stated if stated < _UNSTATED_LENGTH else _USUAL_LENGTH
