"""Fetch models from the Hugging Face Hub, or find them on disk. Weights come as safetensors."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from tqdm import tqdm

from metasense.errors import MetasenseError, first_line
from metasense.pickled_weights import converted_file, converted_folder

_CONFIG_FILES = ["*.json", "*.model", "*.txt"]
# Patterns of weights' files, the most wanted first.
_TRANSFORMERS_WEIGHTS = (
    "model.safetensors",
    "model-*.safetensors",
    "pytorch_model.bin",
    "pytorch_model-*.bin",
)
_USUAL_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt")
log = logging.getLogger(__name__)


def config_folder(name: str) -> Path:
    """The folder of a model given as a local folder, `owner/name` or `owner/name@revision`.

    It has the configuration and the tokenizer, and may lack the weights.
    """
    return Path(name) if Path(name).is_dir() else _download(name, _CONFIG_FILES)


def model_folder(name: str) -> Path:
    """As `config_folder`, with the weights in transformers' layout."""
    folder = config_folder(name)
    files = _fetch_weights(name, folder, _TRANSFORMERS_WEIGHTS) or [*folder.glob("*.safetensors")]
    if not files:
        raise MetasenseError(
            f"Model {name} has no .safetensors weights, and no pytorch_model.bin. Save it with "
            "save_pretrained() and name that folder, or name a revision that has them, as "
            "owner/name@revision."
        )
    if files[0].suffix == ".safetensors":
        return folder
    config_files = [file for pattern in _CONFIG_FILES for file in sorted(folder.glob(pattern))]
    return converted_folder(files, [file for file in config_files if file.is_file()])


def weights_file(weights: str, own_names: Sequence[str] = ()) -> Path:
    """The .safetensors file for a weights file, or for a folder or Hub model that holds one.

    Args:
        weights: The file, the folder, `owner/name` or `owner/name@revision`.
        own_names: What the library that will read it calls its files, the most wanted first. A
            repository may hold the weights in other libraries' layouts too.
    """
    file = Path(weights)
    if not file.exists() and file.suffix in _WEIGHTS_SUFFIXES:
        raise MetasenseError(f"The weights file {weights} does not exist.")
    if not file.is_file():
        folder = config_folder(weights)
        files = _fetch_weights(weights, folder, [*own_names, *_USUAL_WEIGHTS])
        file = files[0] if files else _only_weights_in(weights, folder)
    return file if file.suffix == ".safetensors" else converted_file(file)


def _fetch_weights(name: str, folder: Path, patterns: Sequence[str]) -> list[Path]:
    """The files of the first pattern that has any. No others are downloaded."""
    is_local = Path(name).is_dir()
    if not is_local and not any(any(folder.glob(pattern)) for pattern in patterns):
        log.info("Downloading %s from the Hugging Face Hub.", name)
    for pattern in patterns:
        if not is_local:
            # A snapshot's folder is named by its commit, which a push cannot change meanwhile.
            _download(name, [*_CONFIG_FILES, pattern], commit=folder.name)
        if files := sorted(folder.glob(pattern)):
            return files
    return []


def _only_weights_in(name: str, folder: Path) -> Path:
    for suffix in _WEIGHTS_SUFFIXES:
        files = sorted(folder.glob(f"[!.]*{suffix}"))
        if len(files) > 1:
            raise MetasenseError(
                f"{name} holds both {files[0].name} and {files[1].name}. Name one in `weights`."
            )
        if files:
            return files[0]
    raise MetasenseError(f"{name} has no .safetensors weights, and no PyTorch checkpoint.")


def _download(name: str, patterns: list[str], commit: str | None = None) -> Path:
    repo, _, revision = name.partition("@")
    try:
        folder = snapshot_download(
            repo,
            revision=commit or revision or None,
            allow_patterns=patterns,
            ignore_patterns="*/*",
            tqdm_class=_HiddenBar,
        )
    except Exception as error:  # the Hub's client raises HTTP, OS and value errors alike
        raise MetasenseError(
            f"Model {name} is not a folder, and the Hugging Face Hub did not serve it "
            f"({first_line(error)}). Check the name and the network. For a gated model, accept "
            "its licence on huggingface.co and set HF_TOKEN."
        ) from error
    return Path(folder)


class _HiddenBar(tqdm):
    """The Hub's client would draw a bar at every look into its cache."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options | {"disable": True})
