"""torchvision's classifiers. For a probe, they are cut before their last linear layer."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from timm.data import create_transform, resolve_data_config
from torchvision import models

from metasense.errors import MetasenseError
from metasense.experts.encoder import Encoder, load_weights, weights_file
from metasense.experts.settings import ExpertSettings

# torchvision turns transform_input on only when it loads the weights itself.
_INCEPTION = {"transform_input": True, "aux_logits": False, "init_weights": False}
_OPTIONS = {"googlenet": _INCEPTION, "inception_v3": _INCEPTION}
_AUXILIARY_HEADS = ("aux1.", "aux2.", "AuxLogits.")


def locate(settings: ExpertSettings) -> Path:
    name, weights = settings.model, str(settings.weights)
    if name not in models.list_models(models):
        raise MetasenseError(
            f"torchvision has no classifier {name}. torchvision.models.list_models() lists them."
        )
    if weights.endswith(".safetensors") and not Path(weights).is_file():
        raise MetasenseError(
            f"The weights file {weights} does not exist. torchvision publishes only pickles, which "
            "metasense does not load. Convert them once in Python, creating the folder first: "
            "import torchvision, safetensors.torch; safetensors.torch.save_model("
            f"torchvision.models.get_model({name!r}, weights='DEFAULT'), {weights!r})"
        )
    return weights_file(weights)


def load(settings: ExpertSettings) -> Encoder:
    file = locate(settings)
    outputs = {"num_classes": len(settings.classes)} if settings.classes else {}
    model = models.get_model(settings.model, **_OPTIONS.get(settings.model, {}), **outputs)
    linear = [name for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)]
    heads = [] if settings.head == "classifier" else linear[-1:]
    for head in heads:
        model.set_submodule(head, torch.nn.Identity())
    load_weights(model, file, unused=(*_AUXILIARY_HEADS, *(f"{head}." for head in heads)))
    return Encoder(model, _preprocessing(settings.model, file), model)


def _preprocessing(name: str, weights: Path) -> Callable[[Image.Image], torch.Tensor]:
    """Weights that timm trained come with their own resizing and normalisation."""
    card = weights.with_name("config.json")
    config: dict[str, Any] = json.loads(card.read_bytes()) if card.is_file() else {}
    if "pretrained_cfg" in config:
        return create_transform(**resolve_data_config(config["pretrained_cfg"]))
    return models.get_model_weights(name).DEFAULT.transforms()
