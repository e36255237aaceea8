"""Each expert of the `paper` profile, with random weights, against its own library's outputs.

A publisher saves the weights where a local server offers them under the profile's own names, and
returns what the library itself computes from images and texts.
"""

import numpy as np
import open_clip
import pytest
import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_model
from scipy.special import softmax

from metasense.datasets.image_set import ImageSet, ImageStream
from metasense.experts.backends import load_expert

from expert_runs import FP32, items_of, opened, trials_of
from helpers import profile
from tiny_models import LAYERS, VOCABULARY, byte_tokenizer

EXPERTS = profile("paper").experts
SIZE = {"height": 32, "width": 32}
PATCHES = LAYERS | {"image_size": 32, "patch_size": 8}
TEXT = LAYERS | {"vocab_size": VOCABULARY, "max_position_embeddings": 40, "pad_token_id": 0}


def input_of(last_layer, run):
    seen = []
    with last_layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        run()
    return seen[0]


def settled(model, run):
    """Fresh batch norms let a deep random network's signal die out, so fit them to the images."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.momentum = 1.0
    model.train()
    run()
    return model.eval()


def publish_torchvision(settings, publish_tag, images):
    # What torchvision sets when it loads GoogLeNet's published weights.
    options = {"transform_input": True, "init_weights": False} if "goog" in settings.model else {}
    model = torchvision.models.get_model(settings.model, **options)
    transform = torchvision.models.get_model_weights(settings.model).DEFAULT.transforms()
    pixels = torch.stack([transform(image) for image in images])
    weights = settled(model, lambda: model(pixels)).state_dict()
    publish_tag(settings.model, settings.weights, weights)
    return input_of(getattr(model, "fc", None) or model.classifier[-1], lambda: model(pixels))


def publish_timm(settings, folder, images, _):
    model = timm.create_model(settings.model)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = torch.stack([transform(image) for image in images])
    save_model(settled(model, lambda: model(pixels)), folder / "model.safetensors")
    return input_of(model.get_classifier(), lambda: model(pixels))


def publish_open_clip(settings, folder, images, prompts):
    model, _, transform = open_clip.create_model_and_transforms(f"{settings.model}-quickgelu")
    save_model(model.eval(), folder / "open_clip_model.safetensors")
    pixels = torch.stack([transform(image) for image in images])
    return model.get_logits(pixels, open_clip.get_tokenizer(settings.model)(prompts))[0]


def publish_vit(_, folder, images, __):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**PATCHES)).eval()
    processor = transformers.ViTImageProcessor(size=SIZE)
    for part in (model, processor):
        part.save_pretrained(folder)
    return input_of(model.classifier, lambda: model(**processor(images, return_tensors="pt")))


def publish_siglip(_, folder, images, prompts):
    text = TEXT | {"bos_token_id": 0, "eos_token_id": 0}
    model = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=text, vision_config=PATCHES)
    )
    model.logit_scale.fill_(3)
    model.logit_bias.fill_(-10)
    tokens = byte_tokenizer()(prompts, padding="max_length", max_length=40, return_tensors="pt")
    processor = transformers.SiglipImageProcessor(size=SIZE)
    return publish_with_text(model, processor, folder, images, {"input_ids": tokens.input_ids})


def publish_align(_, folder, images, prompts):
    vision = {"image_size": 64, "width_coefficient": 0.1, "depth_coefficient": 0.1}
    config = transformers.AlignConfig(
        text_config=TEXT, vision_config=vision, projection_dim=32, temperature_init_value=0.05
    )
    tokens = byte_tokenizer()(prompts, padding=True, return_tensors="pt")
    processor = transformers.EfficientNetImageProcessor(size={"height": 64, "width": 64})
    model = transformers.AlignModel(config)
    logits = publish_with_text(model, processor, folder, images, tokens)
    # Its repository has only a pickle, from when transformers saved the positions too.
    (folder / "model.safetensors").unlink()
    positions = {"text_model.embeddings.position_ids": torch.arange(40)[None]}
    torch.save(model.state_dict() | positions, folder / "pytorch_model.bin")
    return logits


def publish_with_text(model, processor, folder, images, tokens):
    inputs = {**processor(images, return_tensors="pt"), **tokens}
    for part in (settled(model, lambda: model(**inputs)), processor, byte_tokenizer()):
        part.save_pretrained(folder)
    return model(**inputs).logits_per_image


ON_THE_HUB = {
    "efficientnet": (publish_timm, "timm/efficientnet_b0.ra_in1k"),
    "vit": (publish_vit, "google/vit-base-patch16-224"),
    "clip": (publish_open_clip, "timm/vit_base_patch32_clip_224.openai"),
    "metaclip": (publish_open_clip, "timm/vit_base_patch32_clip_224.metaclip_400m"),
    "align": (publish_align, "kakaobrain/align-base"),
    "siglip": (publish_siglip, "google/siglip-base-patch16-224"),
}


@pytest.fixture
def two_digits(digits):
    classes = ["zero", "seven"]
    pool = digits.pool[digits.pool["label"].isin(classes)].groupby("label").tail(5)
    items = pool.groupby("label").head(2).index
    return ImageSet(pool, {"s": ImageStream(classes, list(items), list(pool.index.drop(items)))})


@pytest.mark.parametrize("name", EXPERTS)
@pytest.mark.slow
def test_the_expert_computes_what_its_library_does(name, publisher, publish_tag, two_digits):
    settings, stream = EXPERTS[name], two_digits.streams["s"]
    images = opened(items_of(two_digits))
    prompts = [f"a photo of a {label}." for label in stream.classes]
    torch.manual_seed(0)
    with torch.no_grad():
        if settings.backend == "torchvision":
            expected = publish_torchvision(settings, publish_tag, images)
        else:
            publish, repository = ON_THE_HUB[name]
            expected = publish(settings, publisher.repository(repository), images, prompts)
    expected = expected.double().numpy()
    assert np.ptp(expected, axis=0).max() > 1e-3

    expert = load_expert(settings, FP32)
    trials = trials_of(expert, two_digits)
    probabilities = np.stack(trials["probabilities"])
    assert trials["item"].tolist() == stream.items
    assert trials["confidence"].tolist() == probabilities.max(axis=1).tolist()
    if settings.head == "zero_shot":
        np.testing.assert_allclose(probabilities, softmax(expected, axis=1), atol=2e-5)
    else:
        features = expert.features(items_of(two_digits))
        np.testing.assert_allclose(features, expected, atol=1e-3 * np.ptp(expected, axis=0).max())
