"""Vision and vision-language models of transformers, by Hub name or folder."""

from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from metasense.experts.encoder import Encoder
from metasense.experts.model_kinds import check_classifier, check_kind, output_names, read_config
from metasense.experts.settings import ExpertSettings
from metasense.experts.text_encoder import load_tokenizer
from metasense.hub import config_folder, model_folder
from metasense.pretrained import load_pretrained, loading


def locate(settings: ExpertSettings) -> Path:
    folder = config_folder(settings.model)
    check_kind(settings, folder)
    if settings.head == "classifier":
        check_classifier(settings, read_config(settings.model, folder))
    if settings.head == "zero_shot":
        load_tokenizer(settings.model, folder)
    with loading(settings.model):
        transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return model_folder(settings.model)


def load(settings: ExpertSettings) -> Encoder:
    folder = locate(settings)
    with loading(settings.model):
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
        if settings.head == "classifier":
            model, missing_pooler = load_pretrained(
                transformers.AutoModelForImageClassification, folder
            )
        else:
            # A classifier's checkpoint has no pooler, and transformers would make up a random one.
            model, missing_pooler = load_pretrained(
                transformers.AutoModel, folder, optional=("pooler.",)
            )

    def preprocess(image: Image.Image) -> torch.Tensor:
        return processor(images=image, return_tensors="pt")["pixel_values"][0]

    if settings.head == "classifier":
        classes = output_names(model.config)
        return Encoder(model, preprocess, lambda pixels: model(pixels).logits, classes=classes)
    if hasattr(model, "get_text_features"):
        return _vision_language_encoder(model, preprocess, folder)

    def embed_images(pixels: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=pixels)
        pooled = None if missing_pooler else output.get("pooler_output")
        return output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)

    return Encoder(model, preprocess, embed_images)


def _vision_language_encoder(model: Any, preprocess: Any, folder: Path) -> Encoder:
    with loading(str(folder)):
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    # SigLIP reads its last position, and was trained with unmasked padding up to there.
    fixed_length = model.config.model_type.startswith("siglip")

    def embed_texts(texts: list[str]) -> torch.Tensor:
        tokens = tokenizer(
            texts,
            padding="max_length" if fixed_length else "longest",
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_attention_mask=not fixed_length,
            return_tensors="pt",
        )
        return model.get_text_features(**tokens.to(model.device)).pooler_output

    scale = model.logit_scale.exp() if hasattr(model, "logit_scale") else 1 / model.temperature
    return Encoder(
        model,
        preprocess,
        lambda pixels: model.get_image_features(pixel_values=pixels).pooler_output,
        embed_texts,
        scale.item(),
    )
