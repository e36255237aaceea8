"""The stored adapter: a head and a versioned card, beside any LoRA weights in PEFT's layout."""

import json
from pathlib import Path
from typing import Any, Literal

import peft
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file

from metasense.errors import MetasenseError, first_line
from metasense.files import write_json
from metasense.hardware import memory_advice
from metasense.llm.base_model import hidden_size_of
from metasense.llm.choice_scores import ScoringRule
from metasense.llm.heads import ConfidenceHead, load_paper_head, load_verifier, save_head
from metasense.llm.settings import PLAIN, Limits, PromptStyle
from metasense.pretrained import SMALLER_MODEL
from metasense.settings import Settings, Text

FORMAT_VERSION = 2
CARD_FILE = "metasense.json"
_HEAD = "confidence_head.safetensors"
_LORA = "adapter_model.safetensors"
_LORA_CONFIG = "adapter_config.json"

HeadKind = Literal["verifier", "paper", "untrained"]


class AdapterCard(Settings):
    """What is needed beside the weights to answer as in training."""

    format: Literal[1, 2] = 2
    base_model: Text
    head: HeadKind
    rule: ScoringRule
    limits: Limits
    # Format 1 lacks these.
    prompt: PromptStyle = PLAIN
    lora: bool = True  # without it, the head reads the base model as it is


def save_adapter(model: Any, head: ConfidenceHead, card: AdapterCard, folder: Path) -> None:
    try:
        model.save_pretrained(folder, save_embedding_layers=False)
    except SafetensorError as error:
        raise MetasenseError(f"The adapter could not be saved: {first_line(error)}.") from error
    # PEFT records this machine's cache folder as the base model, and its targets in any order.
    config = json.loads((folder / _LORA_CONFIG).read_bytes())
    repo, _, revision = card.base_model.partition("@")
    config |= {"base_model_name_or_path": repo, "revision": revision or None}
    config["target_modules"].sort()
    write_json(folder / _LORA_CONFIG, config)
    (folder / "README.md").unlink(missing_ok=True)
    save_head_and_card(head, card, folder)


def save_head_and_card(head: ConfidenceHead, card: AdapterCard, folder: Path) -> None:
    save_head(head, folder / _HEAD)
    write_json(folder / CARD_FILE, card.model_dump() | {"format": FORMAT_VERSION})


def check_replaceable(adapter: Path) -> None:
    """Only an empty folder is, or an adapter with nothing else in it."""
    if not adapter.exists() or (adapter.is_dir() and not any(adapter.iterdir())):
        return
    try:
        read_card(adapter)
    except MetasenseError as error:
        raise MetasenseError(f"{adapter} is not an adapter, so it is not replaced.") from error
    for file in adapter.iterdir():
        if file.suffix not in (".json", ".safetensors"):
            raise MetasenseError(f"Training would replace {adapter}, and {file} with it.")


def read_card(folder: Path) -> AdapterCard:
    """It also checks that the adapter's other files are there."""
    _check_present(folder, CARD_FILE)
    card = _parsed_card(folder)
    _check_present(folder, _HEAD)
    if card.lora:
        _check_present(folder, _LORA, _LORA_CONFIG)
    return card


def _check_present(folder: Path, *names: str) -> None:
    for name in names:
        if not (folder / name).is_file():
            raise MetasenseError(f"The adapter in {folder} lacks {name}. Train or copy it again.")


def _parsed_card(folder: Path) -> AdapterCard:
    try:
        stored = json.loads((folder / CARD_FILE).read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise MetasenseError(
                f"{folder} has adapter format {stored['format']}. Upgrade metasense."
            )
        return AdapterCard(**stored)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise MetasenseError(f"{folder / CARD_FILE} has no valid {place}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise MetasenseError(f"{folder / CARD_FILE} is damaged: {first_line(error)}.") from error


@memory_advice("loading the adapter", SMALLER_MODEL)
def load_adapter(base: Any, folder: Path) -> tuple[Any, ConfidenceHead | None]:
    """The model, and its head unless that was never trained."""
    card = read_card(folder)
    load_head = load_verifier if card.head == "verifier" else load_paper_head
    try:
        head = load_head(folder / _HEAD, hidden_size_of(base))
        model = _with_lora(base, folder) if card.lora else base
    except (KeyError, RuntimeError, SafetensorError, ValueError) as error:
        raise MetasenseError(
            f"The adapter in {folder} is damaged, or is for another model: {first_line(error)}."
        ) from error
    if card.head == "untrained":
        return model.eval(), None
    return model.eval(), head.to(base.device).eval()


def _with_lora(base: Any, folder: Path) -> Any:
    # PEFT would read the file onto any GPU that it finds, whichever device the model is on.
    model = peft.PeftModel.from_pretrained(base, folder, torch_device="cpu")
    # PEFT only warns of missing weights, and leaves them as initialised.
    wanted = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    if mismatched := wanted.keys() ^ load_file(folder / _LORA).keys():
        raise ValueError(f"{min(mismatched)} is missing or extra")
    # Merging is faster, but 16 bits would round much of a small change away.
    return model.merge_and_unload() if base.dtype == torch.float32 else model.get_base_model()
