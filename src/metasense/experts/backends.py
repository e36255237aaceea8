"""Dispatch to a back end, importing only the library that it needs.

A back end is a module with `locate(settings)`, which fetches the weights or says what is
missing, and `load(settings)`, which returns an Encoder.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from metasense.experts.encoder import Encoder
from metasense.experts.settings import ExpertSettings


def fetch_weights(settings: ExpertSettings) -> Path:
    return _backend(settings).locate(settings)


def load_encoder(settings: ExpertSettings) -> Encoder:
    encoder: Encoder = _backend(settings).load(settings)
    encoder.module.eval()
    return encoder


def _backend(settings: ExpertSettings) -> ModuleType:
    return import_module(f"metasense.experts.{settings.backend}_backend")
