"""open_clip models: an architecture in `model`, and a pretrained tag or a file in `weights`."""

from pathlib import Path
from typing import Any

import open_clip

from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder, weights_file
from metasense.experts.settings import ExpertSettings


def locate(settings: ExpertSettings) -> Path:
    if settings.model not in open_clip.list_models():
        raise MetasenseError(
            f"open_clip has no model {settings.model}. open_clip.list_pretrained() lists them."
        )
    weights = str(settings.weights)
    if repository := _published(settings).get("hf_hub"):
        return weights_file("/".join(repository.split("/")[:2]))
    if "/" not in weights and "." not in weights and not Path(weights).exists():
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(settings.model))
        raise MetasenseError(f"{settings.model} has no weights {weights} on the Hub. Tags: {tags}.")
    return weights_file(weights)


def load(settings: ExpertSettings) -> Encoder:
    file, published = locate(settings), _published(settings)
    try:
        model, _, preprocess = open_clip.create_model_and_transforms(
            settings.model,
            pretrained=str(file),
            # OpenAI's and MetaCLIP's weights were trained with QuickGELU, whatever the name says.
            force_quick_gelu=published.get("quick_gelu", False),
            image_mean=published.get("mean"),
            image_std=published.get("std"),
            image_interpolation=published.get("interpolation"),
            image_resize_mode=published.get("resize_mode"),
        )
    except RuntimeError as error:
        raise MetasenseError(f"{file} does not fit this model: {first_line(error)}.") from error
    tokenize = open_clip.get_tokenizer(settings.model)
    return Encoder(
        model,
        preprocess,
        model.encode_image,
        embed_texts=lambda texts: model.encode_text(tokenize(texts).to(model.logit_scale.device)),
        logit_scale=model.logit_scale.exp().item(),
    )


def _published(settings: ExpertSettings) -> dict[str, Any]:
    return open_clip.get_pretrained_cfg(settings.model, settings.weights) or {}
