"""The built-in expert on images: a back end's encoder, and a head on its output."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from metasense.datasets.image_set import open_image
from metasense.experts.encoder import Encoder
from metasense.experts.expert import ExpertItem
from metasense.experts.flops import counted_cost
from metasense.experts.head_expert import HeadExpert
from metasense.experts.heads import ClassifierHead, ZeroShotHead, class_prompts
from metasense.experts.settings import ExpertSettings
from metasense.hardware import Hardware, memory_advice

_DEFAULT_PROMPT = ExpertSettings.model_fields["prompt"].default


class ImageExpert(HeadExpert):
    """Its items hold the bytes of image files."""

    saved_file = "image_expert.json"

    def __init__(self, encoder: Encoder, settings: ExpertSettings, hardware: Hardware) -> None:
        super().__init__(settings)
        self.encoder = encoder
        self._hardware = hardware
        encoder.module.eval()
        with memory_advice(f"loading {settings.model}", "Choose a smaller model."):
            encoder.module.to(hardware.device, memory_format=hardware.memory_format)  # type: ignore[call-overload]

    def cost(self, items: Sequence[ExpertItem]) -> dict[str, float]:
        return counted_cost(self.features, items)

    @torch.no_grad()
    def _encode(self, batch: Sequence[ExpertItem]) -> NDArray[np.float32]:
        encoder, hardware = self.encoder, self._hardware
        images = [open_image(item.id, item.content) for item in batch]
        if encoder.preprocess is None:
            output = encoder.embed_images(images)
        else:
            pixels = torch.stack([encoder.preprocess(image) for image in images])
            pixels = pixels.to(hardware.device, memory_format=hardware.memory_format)
            with hardware.autocast():
                output = encoder.embed_images(pixels)
        # Copied, or a view of one token would keep all the batch's tokens in memory.
        return output.to("cpu", torch.float32, copy=True).numpy()

    @torch.inference_mode()
    def _head_without_examples(self, classes: Sequence[str]) -> ZeroShotHead | ClassifierHead:
        settings = self._settings
        if settings.head == "classifier":
            return ClassifierHead.by_name(
                settings.classes or self.encoder.classes,
                classes,
                takes_probabilities=settings.is_user_code,
            )
        assert self.encoder.embed_texts is not None  # the settings and back ends refuse the rest
        prompts = class_prompts(settings.prompt or _DEFAULT_PROMPT, classes)
        embeddings = self.encoder.embed_texts(prompts).cpu().double().numpy()
        return ZeroShotHead(embeddings, self.encoder.logit_scale)
