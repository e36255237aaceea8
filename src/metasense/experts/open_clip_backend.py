"""open_clip models: a folder or Hub repository, or an architecture with its weights."""

from pathlib import Path
from typing import Any

import open_clip
from safetensors import SafetensorError

from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder
from metasense.experts.model_kinds import check_kind
from metasense.experts.settings import ExpertSettings
from metasense.hub import config_folder, weights_file

# LAION's repositories also have a model.safetensors, which is in transformers' layout.
_OWN_FILES = (
    "open_clip_model.safetensors",
    "open_clip_pytorch_model.safetensors",
    "open_clip_pytorch_model.bin",
)


def locate(settings: ExpertSettings) -> Path:
    file = _weights(settings)
    _encoder(settings, file)  # refuses the weights of another model
    return file


def load(settings: ExpertSettings) -> Encoder:
    return _encoder(settings, _weights(settings))


def _weights(settings: ExpertSettings) -> Path:
    if "/" in settings.model:
        check_kind(settings, config_folder(settings.model))
        return weights_file(settings.weights or settings.model, _OWN_FILES)
    if settings.model not in open_clip.list_models():
        raise MetasenseError(
            f"open_clip has no model {settings.model}. open_clip.list_pretrained() lists them."
        )
    weights = str(settings.weights)
    if hub_path := _published(settings).get("hf_hub"):
        repository, _, file_name = hub_path.rpartition("/")
        return weights_file(repository, [file_name] if file_name else _OWN_FILES)
    is_tag = "/" not in weights and "." not in weights and not Path(weights).exists()
    if is_tag:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(settings.model))
        raise MetasenseError(f"{settings.model} has no weights {weights} on the Hub. Tags: {tags}.")
    return weights_file(weights, _OWN_FILES)


def _encoder(settings: ExpertSettings, file: Path) -> Encoder:
    published = _published(settings)
    saved = "/" in settings.model
    name = f"local-dir:{config_folder(settings.model)}" if saved else settings.model
    try:
        model, _, preprocess = open_clip.create_model_and_transforms(
            name,
            pretrained=None if saved else str(file),
            # From a folder, open_clip might pick a pickle.
            load_weights=not saved,
            # OpenAI's and MetaCLIP's weights were trained with QuickGELU, whatever the name says.
            force_quick_gelu=published.get("quick_gelu", False),
            image_mean=published.get("mean"),
            image_std=published.get("std"),
            image_interpolation=published.get("interpolation"),
            image_resize_mode=published.get("resize_mode"),
        )
        if saved:
            open_clip.load_checkpoint(model, str(file))
    except (KeyError, OSError, RuntimeError, SafetensorError, ValueError) as error:
        title = settings.weights or settings.model
        raise MetasenseError(f"{title} does not fit this model: {first_line(error)}.") from error
    tokenize = open_clip.get_tokenizer(name)
    return Encoder(
        model,
        preprocess,
        model.encode_image,
        embed_texts=lambda texts: model.encode_text(tokenize(texts).to(model.logit_scale.device)),
        logit_scale=model.logit_scale.exp().item(),
    )


def _published(settings: ExpertSettings) -> dict[str, Any]:
    """open_clip's record of the weights that `weights` names as a tag. Empty for any other."""
    return open_clip.get_pretrained_cfg(settings.model, settings.weights) or {}
