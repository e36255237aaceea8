"""Language models with random weights, saved as their publishers save them."""

from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

VOCABULARY = 257
SPECIAL_TOKENS = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id"], 0)


def byte_tokenizer() -> Any:
    """A token for each byte. Its end token pads too, as in many chat models."""
    symbols = ["<end>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(symbols)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<end>", pad_token="<end>"
    )


def save_language_model(model_type: str, folder: Path, **settings: Any) -> str:
    """`settings` go to the architecture's config. It returns the name that loads the model."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=VOCABULARY, **SPECIAL_TOKENS, **settings
    )
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return str(folder)
