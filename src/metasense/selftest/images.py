"""Image inference through each back end, on the real architectures with random weights."""

import io
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_model

from metasense.experts.backends import load_expert
from metasense.experts.expert import ExpertItem
from metasense.experts.settings import ExpertSettings
from metasense.selftest.checks import Result, Run, compare, timed
from metasense.selftest.torch_targets import CPU, has_gpu, torch_targets
from metasense.settings import HardwareSettings

IMAGES_WITH_GPU, IMAGES_WITHOUT = 32, 6
_SIDE = 224
# cuDNN convolves fp32 with the mantissa of fp16.
_LIMITS = {"fp32": 0.1, "fp16": 0.1, "bf16": 0.3}
_PROMPTS = ["a photo of a cat", "a dog", "a drawing of a tall ship"]


def run(folder: Path) -> Iterator[Result]:
    targets = torch_targets(_LIMITS)
    if not has_gpu():
        del targets[1:]  # a CPU takes minutes over a precision that it emulates
    for name, save in MODELS.items():
        (own := folder / name).mkdir()
        work = partial(_inference, save, own)
        yield from compare(f"images, {name}", "images", work, CPU, targets)
        shutil.rmtree(own, ignore_errors=True)


def _inference(save: Callable[[Path], dict[str, str]], folder: Path) -> Callable[[Any], Run]:
    torch.manual_seed(0)
    settings = ExpertSettings.model_validate(save(folder))
    count = IMAGES_WITH_GPU if has_gpu() else IMAGES_WITHOUT
    items = [ExpertItem(str(number), _image(number)) for number in range(count)]

    @torch.no_grad()
    def work(hardware: HardwareSettings) -> Run:
        expert: Any = load_expert(settings, hardware)
        # The first run includes the device's set-up. On a GPU, that depends on the batch's size.
        expert.features(items[:1] if hardware.device == "cpu" else items)
        features, seconds = timed(lambda: expert.features(items))
        outputs = {"features": features}
        if embed_texts := expert.encoder.embed_texts:
            outputs["texts"] = embed_texts(_PROMPTS).cpu()
        return Run(outputs, len(items) / seconds)

    return work


def _image(seed: int) -> bytes:
    """Blotches of colour, from one to thousands, as a PNG file."""
    side = 2 ** (seed % 7)
    colours = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(colours).resize((_SIDE, _SIDE)).save(file, "PNG")
    return file.getvalue()


@torch.no_grad()
def _keep_signal(model: torch.nn.Module) -> torch.nn.Module:
    """With its default initial weights, a deep network gives nearly one output for all images."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight)
    return model


def _save_torchvision(name: str, folder: Path, **options: Any) -> dict[str, str]:
    import torchvision

    file = folder / "model.safetensors"
    save_model(_keep_signal(torchvision.models.get_model(name, **options)), str(file))
    return {"backend": "torchvision", "model": name, "weights": str(file)}


def _save_efficientnet(folder: Path) -> dict[str, str]:
    import timm

    name, file = "efficientnet_b0.ra_in1k", folder / "model.safetensors"
    save_model(_keep_signal(timm.create_model(name)), str(file))
    return {"backend": "timm", "model": name, "weights": str(file)}


def _save_clip(folder: Path) -> dict[str, str]:
    import open_clip

    name, file = "ViT-B-32", folder / "open_clip_model.safetensors"
    save_model(open_clip.CLIP(**open_clip.get_model_config(name)), str(file))
    return {"backend": "open_clip", "model": name, "weights": str(file), "head": "zero_shot"}


def _save_vit(folder: Path) -> dict[str, str]:
    import transformers

    transformers.ViTForImageClassification(transformers.ViTConfig()).save_pretrained(folder)
    transformers.ViTImageProcessorPil().save_pretrained(folder)
    return {"backend": "transformers", "model": str(folder)}


def _save_siglip(folder: Path) -> dict[str, str]:
    """With a third of its layers."""
    import transformers

    from metasense.pretrained import loading
    from metasense.selftest.random_models import SPECIAL_TOKENS, VOCABULARY, byte_tokenizer

    layers = {"num_hidden_layers": 4}
    text = layers | SPECIAL_TOKENS | {"vocab_size": VOCABULARY}
    with loading("SigLIP"):  # whose default config draws warnings
        config = transformers.SiglipConfig(text_config=text, vision_config=layers)
        transformers.SiglipModel(config).save_pretrained(folder)
    transformers.SiglipImageProcessorPil().save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return {"backend": "transformers", "model": str(folder), "head": "zero_shot"}


# Each saves a model in a folder, and gives its expert's settings.
MODELS: dict[str, Callable[[Path], dict[str, str]]] = {
    "alexnet": partial(_save_torchvision, "alexnet"),
    "googlenet": partial(_save_torchvision, "googlenet", aux_logits=False, init_weights=False),
    "efficientnet": _save_efficientnet,
    "vit": _save_vit,
    "siglip": _save_siglip,
    "clip": _save_clip,
}
