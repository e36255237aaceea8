"""Convert PyTorch checkpoints to safetensors, once, into the cache.

They are pickles, so they are read with `weights_only=True`, which runs none of their code.
"""

import hashlib
import logging
import re
import shutil
import warnings
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import save_file

from metasense.errors import MetasenseError, first_line
from metasense.files import atomic, cache_dir, write_json
from metasense.fingerprints import sha256

# It is in the cache's path. Raise it if a checkpoint would now convert to something else.
_VERSION = 1
# Where training scripts put the weights, beside the optimiser's state.
_WRAPPER_KEYS = ("state_dict", "model_state_dict", "model")
# What DataParallel and torch.compile put before every name.
_WRAPPER_PREFIXES = re.compile(r"^(module\.|_orig_mod\.)+")
# Publishers put the start of a file's SHA-256 in its name, as in alexnet-owt-7be5be79.pth.
_HASH_IN_NAME = re.compile(r"-([0-9a-f]{8,64})\.\w+$")
log = logging.getLogger(__name__)


def converted_file(checkpoint: Path) -> Path:
    """The .safetensors file with a checkpoint's weights."""
    name = f"{sha256(checkpoint)}.safetensors"
    return _made_once(name, lambda draft: _convert(checkpoint, draft))


def converted_folder(shards: list[Path], config_files: list[Path]) -> Path:
    """A folder that transformers loads, with the converted shards and copies of the other files."""

    def make(draft: Path) -> None:
        draft.mkdir()
        for file in config_files:
            shutil.copyfile(file, draft / file.name)
        file_of_weight: dict[str, str] = {}
        for number, shard in enumerate(shards, 1):
            place = f"-{number:05}-of-{len(shards):05}" if len(shards) > 1 else ""
            name = f"model{place}.safetensors"
            with atomic(draft / name) as file:
                file_of_weight |= dict.fromkeys(_convert(shard, file), name)
        if len(shards) > 1:
            index = {"metadata": {}, "weight_map": file_of_weight}
            write_json(draft / "model.safetensors.index.json", index)

    listing = [(file.name, sha256(file)) for file in shards + config_files]
    return _made_once(_digest(repr(listing)), make)


def converted_download(url: str) -> Path:
    """The .safetensors file with the weights of the checkpoint at a publisher's address."""
    name = url.rpartition("/")[2]
    published_hash = match[1] if (match := _HASH_IN_NAME.search(name)) else ""

    def make(draft: Path) -> None:
        checkpoint = Path(torch.hub.get_dir(), "checkpoints", name)
        remedy = f"Delete {checkpoint}, and run again."
        if not checkpoint.is_file():
            checkpoint = draft.with_name(name)
            remedy = "The download was cut or changed on its way. Run again."
            _download(url, checkpoint)
        _check_hash(checkpoint, published_hash, url, remedy)
        _convert(checkpoint, draft)

    return _made_once(f"{_digest(url)}.safetensors", make)


def _made_once(name: str, make: Callable[[Path], object]) -> Path:
    """Of stages that run at once, one makes the file or folder while the others wait for it."""
    try:
        target = cache_dir() / f"weights-{_VERSION}" / name
        if target.exists():
            return target
        target.parent.mkdir(exist_ok=True)
        with FileLock(target.with_name(f"{name}.lock")):
            if not target.exists():
                with atomic(target) as draft:
                    make(draft)
    except (OSError, SafetensorError) as error:
        raise MetasenseError(
            f"The converted weights could not be kept in the cache: {first_line(error)}. Make "
            "room, or set METASENSE_CACHE_DIR to a folder that you can write to."
        ) from error
    return target


def _download(url: str, file: Path) -> None:
    log.info("Downloading %s.", url)
    try:
        torch.hub.download_url_to_file(url, str(file), progress=False)
    except (HTTPException, OSError) as error:
        raise MetasenseError(
            f"{url} did not download ({first_line(error)}). Check the network, or put that file "
            f"into {Path(torch.hub.get_dir(), 'checkpoints')}."
        ) from error


def _convert(checkpoint: Path, target: Path) -> list[str]:
    """Returns the names of the weights."""
    # The Hub's cache links to a blob, which it names by the SHA-256 that the publisher gave.
    blob = checkpoint.readlink() if checkpoint.is_symlink() else checkpoint
    if blob.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", blob.name):
        remedy = f"Delete {checkpoint.resolve()}, and run again."
        _check_hash(checkpoint, blob.name, str(checkpoint), remedy)
    weights = _read_weights(checkpoint)
    for name, tensor in weights.items():
        # Tied weights share their memory, which safetensors refuses.
        weights[name] = tensor.detach().clone(memory_format=torch.contiguous_format)
    save_file(weights, target, metadata={"format": "pt"})
    log.info("Converted %s to safetensors, in the cache.", checkpoint.name)
    return list(weights)


def _read_weights(checkpoint: Path) -> dict[str, torch.Tensor]:
    try:
        with warnings.catch_warnings(action="ignore"), checkpoint.open("rb") as file:
            content = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle may raise anything
        raise MetasenseError(_refusal(checkpoint, error)) from error
    weights = content if isinstance(content, dict) else {}
    wrapped = [weights[key] for key in _WRAPPER_KEYS if isinstance(weights.get(key), dict)]
    if wrapped:
        weights = wrapped[0]
    if not weights or not all(_is_weight(*entry) for entry in weights.items()):
        raise MetasenseError(
            f"{checkpoint} holds no table of weights by name. Save model.state_dict() alone."
        )
    if all(_WRAPPER_PREFIXES.match(name) for name in weights):
        return {_WRAPPER_PREFIXES.sub("", name): tensor for name, tensor in weights.items()}
    return dict(weights)


def _is_weight(name: object, value: object) -> bool:
    if not isinstance(name, str) or not isinstance(value, torch.Tensor):
        return False
    return value.layout == torch.strided and not value.is_quantized and not value.is_meta


def _refusal(checkpoint: Path, error: Exception) -> str:
    """In place of torch's own message, which advises loading the file unsafely."""
    cause = None
    if found := re.search(r"GLOBAL ([\w.]+)", str(error)):
        cause = f"holds more than weights ({found[1]})"
    elif found := re.search(r"TorchScript|legacy \.tar", str(error)):
        cause = f"is a {found[0]} archive"
    if cause is None:
        return f"{checkpoint} is cut short, damaged or no PyTorch checkpoint. Fetch it again."
    return (
        f"{checkpoint} {cause}, and loading it could run code, so it was not loaded. If the model "
        "is yours, save model.state_dict() alone."
    )


def _check_hash(file: Path, published: str, title: str, remedy: str) -> None:
    with file.open("rb") as opened:
        found = hashlib.file_digest(opened, "sha256").hexdigest()[: len(published)]
    if found != published:
        raise MetasenseError(
            f"{title} has the SHA-256 {found}, and its publisher gives {published}. {remedy}"
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
