"""An image model as its back end provides it, and the loading of its weights."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file

from metasense.errors import MetasenseError


@dataclass(frozen=True)
class Encoder:
    """Turns images, and perhaps texts, into rows of numbers."""

    module: torch.nn.Module
    preprocess: Callable[[Image.Image], torch.Tensor] | None  # None where it takes PIL's images
    embed_images: Callable[[Any], torch.Tensor]  # a classifier's embedding is its logits
    # Vision-language models only. Logits are `logit_scale` times the cosine of two embeddings.
    embed_texts: Callable[[list[str]], torch.Tensor] | None = None
    logit_scale: float = 1.0
    classes: Sequence[str] = ()  # where a classifier names its outputs


def load_weights(
    module: torch.nn.Module,
    file: Path,
    title: str,
    *,
    unused: tuple[str, ...] = (),
    rename: Callable[[str], str] = str,
) -> None:
    """Every weight must match, except those under the `unused` prefixes.

    Args:
        module: The model to load them into.
        file: A .safetensors file.
        title: What the user calls the weights, since the file may be a converted copy.
        unused: Prefixes of the names of weights that the model can do without.
        rename: From a weight's name in the file to its name in the model.
    """
    try:
        state: Any = OrderedDict(
            (rename(name), tensor)
            for name, tensor in load_file(file).items()
            if not name.startswith(unused)
        )
        # MNASNet refuses weights that state no version, and safetensors keeps none.
        state._metadata = {"": {"version": module._version}}
        missing, extra = module.load_state_dict(state, strict=False)
    except (SafetensorError, RuntimeError) as error:
        # torch's first line is only a heading.
        cause = str(error).strip().splitlines()[-1].strip().rstrip(".")
        raise MetasenseError(f"{title} does not fit this model: {cause}.") from error
    mismatched = [name for name in missing + extra if not name.startswith(unused)]
    if mismatched:
        raise MetasenseError(
            f"{title} does not fit this model: {len(mismatched)} weights are missing or extra, "
            f"such as {mismatched[0]}. Check `model` and `weights`."
        )
