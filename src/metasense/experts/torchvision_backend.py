"""torchvision's classifiers. For a probe, they are cut before their last linear layer."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from timm.data import create_transform, resolve_data_config
from torchvision import models

from metasense.errors import MetasenseError
from metasense.experts.encoder import Encoder, load_weights
from metasense.experts.settings import ExpertSettings
from metasense.hub import config_folder, weights_file
from metasense.pickled_weights import converted_download

# torchvision turns transform_input on only when it loads the weights itself.
_INCEPTION = {"transform_input": True, "aux_logits": False, "init_weights": False}
_OPTIONS = {"googlenet": _INCEPTION, "inception_v3": _INCEPTION}
_AUXILIARY_HEADS = ("aux1.", "aux2.", "AuxLogits.")
# The published DenseNets say norm.1 where the model says norm1.
_OLD_DENSE_LAYER = re.compile(r"(denselayer\d+\.[a-z]+)\.(\d)")


def locate(settings: ExpertSettings) -> Path:
    file = _weights(settings)
    _encoder(settings, file)  # refuses the weights of another model
    return file


def load(settings: ExpertSettings) -> Encoder:
    return _encoder(settings, _weights(settings))


def _weights(settings: ExpertSettings) -> Path:
    name, weights = settings.model, str(settings.weights)
    if name not in models.list_models(models):
        raise MetasenseError(
            f"torchvision has no classifier {name}. torchvision.models.list_models() lists them."
        )
    if published := _published(settings):
        return converted_download(published.url)
    is_hub_model = "/" in weights and not weights.endswith((".safetensors", ".pth"))
    if not is_hub_model and not Path(weights).exists():
        tags = ", ".join(models.get_model_weights(name).__members__)
        raise MetasenseError(
            f"{weights} does not exist, and is none of torchvision's tags for {name}: {tags}."
        )
    return weights_file(weights)


def _published(settings: ExpertSettings) -> Any:
    """torchvision's record of the weights that `weights` names as a tag. None for any other."""
    if Path(str(settings.weights)).exists():
        return None
    return models.get_model_weights(settings.model).__members__.get(settings.weights)


def _encoder(settings: ExpertSettings, file: Path) -> Encoder:
    options: dict[str, Any] = dict(_OPTIONS.get(settings.model, {}))
    if settings.classes:
        options["num_classes"] = len(settings.classes)
    published = _published(settings)
    if published and settings.model.startswith("vit_"):
        options["image_size"] = published.meta["min_size"][0]
    model = models.get_model(settings.model, **options)
    linear = [name for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)]
    heads = [] if settings.head == "classifier" else linear[-1:]
    for head in heads:
        model.set_submodule(head, torch.nn.Identity())
    load_weights(
        model,
        file,
        str(settings.weights),
        unused=(*_AUXILIARY_HEADS, *(f"{head}." for head in heads)),
        rename=lambda name: _OLD_DENSE_LAYER.sub(r"\1\2", name),
    )
    return Encoder(model, published.transforms() if published else _preprocessing(settings), model)


def _preprocessing(settings: ExpertSettings) -> Callable[[Image.Image], torch.Tensor]:
    """Weights that timm trained come with their own resizing and normalisation."""
    weights = str(settings.weights)
    folder = Path(weights).parent if Path(weights).is_file() else config_folder(weights)
    card = folder / "config.json"
    config: dict[str, Any] = json.loads(card.read_bytes()) if card.is_file() else {}
    if "pretrained_cfg" in config:
        return create_transform(**resolve_data_config(config["pretrained_cfg"]))
    every = models.get_model_weights(settings.model)
    # A copy of a published checkpoint is known by its name, which has its hash.
    same = [published for published in every if published.url.endswith(f"/{Path(weights).name}")]
    return (same[0] if same else every.DEFAULT).transforms()
