"""Load a causal language model that we can score."""

from typing import Any

import torch
import transformers

from metasense.errors import MetasenseError, first_line
from metasense.hardware import Hardware, memory_advice
from metasense.hub import model_folder
from metasense.llm.activations import use_recording_attention
from metasense.llm.architectures import check_architecture, unscorable
from metasense.llm.packing import Tokenized
from metasense.llm.scoring import score_choices
from metasense.pretrained import SMALLER_MODEL, load_pretrained, loading


def load_base_model(name: str, hardware: Hardware, max_length: int) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    model_skeleton(name, max_length)  # refuses what it can before gigabytes are read
    folder = model_folder(name)
    with memory_advice(f"loading {name} on {hardware}", SMALLER_MODEL):
        with loading(name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            causal = transformers.AutoModelForCausalLM
            model, _ = load_pretrained(causal, folder, dtype=hardware.dtype)
            use_recording_attention(model)
        model.to(hardware.device).eval()
        _check_packing(name, model, hardware)
    return model, tokenizer


def model_skeleton(name: str, max_length: int) -> Any:
    """The model's modules without weights, to check the params against in no time."""
    folder = model_folder(name)
    with loading(name), torch.device("meta"):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        skeleton = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    check_architecture(name, skeleton, max_length)
    return skeleton


def hidden_size_of(model: Any) -> int:
    return model.get_output_embeddings().in_features


@torch.inference_mode()
def _check_packing(name: str, model: Any, hardware: Hardware) -> None:
    """A model that ignores the mask or the positions would score a choice by its neighbours."""
    # Any tokens will do. The same choice must score alike before and after a long one.
    prompt = [11, 12, 13]
    repeated = [14, 15, 16]
    long_choice = list(range(17, 41))
    question = Tokenized(prompt, [repeated, long_choice, repeated], answer=0, characters=(1, 1, 1))
    try:
        first, _, last = score_choices(model, [question]).end_states[0].float()
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise MetasenseError(
            f"Model {name} failed on its first question, on {hardware}: {first_line(error)}. "
            "`metasense doctor --test` shows whether the device is at fault."
        ) from error
    tolerance = 1e-3 if model.dtype == torch.float32 else 0.1
    if (first - last).norm() > tolerance * first.norm():
        raise unscorable(name, "it does not follow a 4D attention mask with position ids")
