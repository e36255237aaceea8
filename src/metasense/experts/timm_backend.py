"""timm models, named as `architecture.tag`."""

from pathlib import Path
from typing import Any

import timm
from timm.data import create_transform, resolve_data_config

from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder, load_weights, weights_file
from metasense.experts.settings import ExpertSettings


def locate(settings: ExpertSettings) -> Path:
    name = _name(settings)
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError as error:
        raise MetasenseError(f"timm: {first_line(error)}. {_hint(name)}") from error
    if config is None:
        raise MetasenseError(f"timm has no model {name}. {_hint(name)}")
    weights = settings.weights or config.hf_hub_id
    if not weights:
        raise MetasenseError(f"timm publishes no safetensors for {name}. Give them in `weights`.")
    return weights_file(weights)


def load(settings: ExpertSettings) -> Encoder:
    file = locate(settings)
    model: Any = timm.create_model(_name(settings), num_classes=0)
    heads = model.pretrained_cfg["classifier"]
    heads = [heads] if isinstance(heads, str) else heads
    load_weights(model, file, unused=tuple(f"{head}." for head in heads))
    return Encoder(model, create_transform(**resolve_data_config(model.pretrained_cfg)), model)


def _name(settings: ExpertSettings) -> str:
    return settings.model.removeprefix("timm/")


def _hint(name: str) -> str:
    return f"timm.list_pretrained('{name[:6]}*') lists similar names."
