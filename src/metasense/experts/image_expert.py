"""The built-in expert on images: a back end's encoder, and a head on its output."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from metasense.arrays import Floats
from metasense.datasets.image_set import open_image
from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder
from metasense.experts.expert import ExpertAnswer, ExpertItem
from metasense.experts.feature_expert import FeatureExpert
from metasense.experts.heads import ClassifierHead, LinearProbe, ZeroShotHead
from metasense.experts.settings import ExpertSettings
from metasense.files import write_json
from metasense.hardware import Hardware

FORMAT_VERSION = 1
_SAVED_FILE = "image_expert.json"
_DEFAULT_PROMPT = "a photo of a {}."


class ImageExpert(FeatureExpert):
    """Its items hold the bytes of image files."""

    def __init__(self, encoder: Encoder, settings: ExpertSettings, hardware: Hardware) -> None:
        self.encoder = encoder
        self.learns_from_examples = settings.head == "probe"
        self._settings = settings
        self._hardware = hardware
        self._classes: list[str] = []
        self._head: LinearProbe | ZeroShotHead | ClassifierHead | None = None
        encoder.module.eval()
        encoder.module.to(hardware.device, memory_format=hardware.memory_format)  # type: ignore[call-overload]

    def features(self, items: Sequence[ExpertItem]) -> NDArray[np.float32]:
        size = self._settings.batch_size
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        rows = torch.cat([self._encode(batch) for batch in batches]).numpy()
        finite = np.isfinite(rows).all(axis=1)
        if not finite.all():
            item = items[int(finite.argmin())]
            raise MetasenseError(f"The model's output for {item.id} is not finite.")
        return rows

    def check_classes(self, classes: Sequence[str]) -> None:
        if self._settings.head == "classifier":
            self._classifier_head(classes)

    def fit_head(self, features: Floats, labels: Sequence[str], classes: Sequence[str]) -> None:
        if self.learns_from_examples:
            self._head = LinearProbe.fit(features, labels, classes)
        else:
            self._head = self._head_without_examples(classes)
        self._classes = list(classes)

    def answer_from(self, features: Floats) -> list[ExpertAnswer]:
        if self._head is None:
            raise MetasenseError("Fit or load the expert before it answers.")
        return ExpertAnswer.from_logits(self._head.logits(features), self._classes)

    def cost(self, items: Sequence[ExpertItem]) -> dict[str, float]:
        """Counts torch's matrix products and convolutions, so a model with none states no cost."""
        # Fused attention would go uncounted.
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            self.features(items)
        flops = counter.get_total_flops()
        return {"gflops": flops / 1e9 / len(items)} if flops else {}

    def save(self, folder: Path) -> None:
        """The classes and the probe. The encoder's weights stay where the settings name them."""
        saved: dict[str, object] = {"format": FORMAT_VERSION, "classes": self._classes}
        if isinstance(self._head, LinearProbe):
            saved["probe"] = {name: values.tolist() for name, values in vars(self._head).items()}
        write_json(folder / _SAVED_FILE, saved)

    def load(self, folder: Path) -> None:
        file = folder / _SAVED_FILE
        try:
            saved = json.loads(file.read_bytes())
            if saved["format"] > FORMAT_VERSION:
                raise MetasenseError(f"{file} has format {saved['format']}. Upgrade metasense.")
            self._classes = saved["classes"]
            if self.learns_from_examples:
                arrays = {name: np.array(values) for name, values in saved["probe"].items()}
                self._head = LinearProbe(**arrays)
            else:
                self._head = self._head_without_examples(self._classes)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise MetasenseError(
                f"{file} does not hold this expert's fit: {first_line(error)}."
            ) from error

    @torch.no_grad()
    def _encode(self, batch: Sequence[ExpertItem]) -> torch.Tensor:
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
        return output.to("cpu", torch.float32, copy=True)

    @torch.inference_mode()
    def _head_without_examples(self, classes: Sequence[str]) -> ZeroShotHead | ClassifierHead:
        if self._settings.head == "classifier":
            return self._classifier_head(classes)
        assert self.encoder.embed_texts is not None  # the settings and back ends refuse the rest
        template = self._settings.prompt or _DEFAULT_PROMPT
        prompts = [template.replace("{}", name.replace("_", " ")) for name in classes]
        embeddings = self.encoder.embed_texts(prompts).cpu().double().numpy()
        return ZeroShotHead(embeddings, self.encoder.logit_scale)

    def _classifier_head(self, classes: Sequence[str]) -> ClassifierHead:
        return ClassifierHead.by_name(self._settings.classes or self.encoder.classes, classes)
