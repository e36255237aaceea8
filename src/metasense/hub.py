"""Fetch models from the Hugging Face Hub, or find them in a folder. Never a pickle."""

from pathlib import Path

from huggingface_hub import snapshot_download

from metasense.errors import MetasenseError, first_line

_MODEL_FILES = [
    "*.json",
    "*.model",
    "*.txt",
    "model.safetensors",
    "model-*.safetensors",
    "open_clip_model.safetensors",
]


def model_folder(name: str) -> Path:
    """The folder of a model given as a local folder, `owner/name` or `owner/name@revision`."""
    folder = Path(name) if Path(name).is_dir() else _download(name)
    if not any(folder.glob("*.safetensors")):
        raise MetasenseError(
            f"Model {name} has no .safetensors weights, and metasense loads no pickles. "
            "Save it with save_pretrained() and name that folder, or name a revision that "
            "has them, as owner/name@revision."
        )
    return folder


def _download(name: str) -> Path:
    repo, _, revision = name.partition("@")
    try:
        return Path(
            snapshot_download(
                repo, revision=revision or None, allow_patterns=_MODEL_FILES, ignore_patterns="*/*"
            )
        )
    except Exception as error:  # the Hub's client raises HTTP, OS and value errors alike
        raise MetasenseError(
            f"Model {name} is not a folder, and the Hugging Face Hub did not serve it "
            f"({first_line(error)}). Check the name and the network. For a gated model, accept "
            "its licence on huggingface.co and set HF_TOKEN."
        ) from error
