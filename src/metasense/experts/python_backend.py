"""A user's own function, from a list of PIL images to a row of numbers for each."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from metasense import user_code
from metasense.errors import MetasenseError
from metasense.experts.encoder import Encoder
from metasense.experts.expert import Expert
from metasense.experts.settings import ExpertSettings


def locate(settings: ExpertSettings) -> Path:
    _function(settings)
    return user_code.locate(settings.model)


def load(settings: ExpertSettings) -> Encoder:
    file = user_code.locate(settings.model)
    function = _function(settings)

    def embed_images(images: list[Image.Image]) -> torch.Tensor:
        with user_code.blaming(settings.model, file):
            rows = function(images)
            if not torch.is_tensor(rows):
                rows = torch.tensor(np.asarray(rows, dtype=float))
        if rows.ndim != 2 or len(rows) != len(images):
            raise MetasenseError(
                f"{settings.model} gave the shape {tuple(rows.shape)} for {len(images)} images. "
                "It must give a row of numbers for each."
            )
        return rows

    return Encoder(torch.nn.Identity(), preprocess=None, embed_images=embed_images)


def _function(settings: ExpertSettings) -> Any:
    function = user_code.load(settings.model)
    if isinstance(function, type) and issubclass(function, Expert):
        raise MetasenseError(f"{settings.model} is an Expert, so its backend is custom.")
    if not callable(function):
        raise MetasenseError(f"{settings.model} is not a function.")
    return function
