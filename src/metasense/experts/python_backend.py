"""A user's own function, from a list of PIL images to a row of numbers for each."""

import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder
from metasense.experts.settings import ExpertSettings


def locate(settings: ExpertSettings) -> Path:
    where = settings.model.rpartition(":")[0]
    if where.endswith(".py"):
        origin: str | None = where
    else:
        with _blaming(settings.model):
            origin = spec.origin if (spec := find_spec(where)) else None
    if not (origin and Path(origin).is_file()):
        raise MetasenseError(f"There is no Python file or installed module {where}.")
    return Path(origin)


def load(settings: ExpertSettings) -> Encoder:
    file, (where, _, name) = locate(settings), settings.model.rpartition(":")
    with _blaming(settings.model, file):
        if where.endswith(".py"):
            # As for a script, the files beside it can be imported.
            sys.path.append(str(file.resolve().parent))
            function = runpy.run_path(where).get(name)
        else:
            function = getattr(import_module(where), name, None)
    if not callable(function):
        raise MetasenseError(f"{file} has no function {name}.")

    def embed_images(images: list[Image.Image]) -> torch.Tensor:
        with _blaming(settings.model, file):
            found = function(images)
            rows = found if torch.is_tensor(found) else torch.tensor(np.asarray(found, dtype=float))
        if rows.ndim != 2 or len(rows) != len(images):
            raise MetasenseError(
                f"{settings.model} gave the shape {tuple(rows.shape)} for {len(images)} images. "
                "It must give a row of numbers for each."
            )
        return rows

    return Encoder(torch.nn.Identity(), None, embed_images)


@contextmanager
def _blaming(model: str, file: Path | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # users' code may raise anything
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if Path(frame.filename) == file]
        raise MetasenseError(
            f"{model}{''.join(lines[-1:])}: {type(error).__name__}: {first_line(error)}."
        ) from error
