"""Which language models can be scored, as far as their modules show without the weights."""

import inspect
from typing import Any

from metasense.errors import MetasenseError

_MASKED_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
# Our block mask replaces a window's, which is exact only inside the window.
_LENGTH_KEYS = ("max_position_embeddings", "sliding_window", "attention_chunk_size")
_MOST_TOKENS = 32768  # whatever a model allows, since the keys and values of each are kept


def check_architecture(name: str, model: Any, max_length: int) -> None:
    if obstacle := _obstacle(model):
        raise unscorable(name, obstacle)
    for key in _LENGTH_KEYS:
        limit = getattr(model.config.get_text_config(), key, None)
        if limit and 0 < limit < max_length:
            raise MetasenseError(
                f"Model {name} has {key} {limit}. Lower the length limits to that."
            )


def longest_input(model: Any) -> int:
    """In tokens."""
    stated = [getattr(model.config.get_text_config(), key, None) for key in _LENGTH_KEYS]
    return min([_MOST_TOKENS, *(limit for limit in stated if limit and limit > 0)])


def unscorable(name: str, reason: str) -> MetasenseError:
    return MetasenseError(
        f"Model {name} cannot be scored: {reason}. Choose another, such as a Llama, Phi-3, "
        "Mistral, Gemma or Qwen2 model with unquantised weights."
    )


def _obstacle(model: Any) -> str | None:
    config = model.config.get_text_config()
    if getattr(model.config, "quantization_config", None):
        return "its weights are quantised"
    if not set(getattr(config, "layer_types", None) or ()) <= _MASKED_LAYERS:
        return "some of its layers are not plain attention, so no mask keeps the choices apart"
    causal = [module.is_causal for module in model.modules() if hasattr(module, "is_causal")]
    if causal and not any(causal):
        return "it is an encoder, whose tokens see those after them"
    takes_positions = "position_ids" in inspect.signature(model.forward).parameters
    if not (takes_positions and model._can_set_attn_implementation()):
        return "it does not follow a 4D attention mask with position ids"
    return None
