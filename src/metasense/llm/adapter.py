"""The stored adapter: PEFT's layout, with the head and a versioned card beside it."""

import json
from pathlib import Path
from typing import Any

import peft
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from metasense.errors import MetasenseError, first_line
from metasense.files import atomic, write_json
from metasense.llm.head import ConfidenceHead

FORMAT_VERSION = 1
_CARD = "metasense.json"
_HEAD = "confidence_head.safetensors"
_LORA = "adapter_model.safetensors"
_LORA_CONFIG = "adapter_config.json"


def save_adapter(model: Any, head: ConfidenceHead, base_name: str, folder: Path) -> None:
    with atomic(folder) as draft:
        model.save_pretrained(draft, save_embedding_layers=False)
        # PEFT records this machine's cache folder as the base model, and its targets in any order.
        config = json.loads((draft / _LORA_CONFIG).read_bytes())
        repo, _, revision = base_name.partition("@")
        config |= {"base_model_name_or_path": repo, "revision": revision or None}
        config["target_modules"].sort()
        write_json(draft / _LORA_CONFIG, config)
        (draft / "README.md").unlink(missing_ok=True)
        save_file(head.state_dict(), draft / _HEAD)
        write_json(draft / _CARD, {"format": FORMAT_VERSION, "base_model": base_name})


def load_adapter(base: Any, folder: Path) -> tuple[Any, ConfidenceHead]:
    for name in (_CARD, _HEAD, _LORA, _LORA_CONFIG):
        if not (folder / name).is_file():
            raise MetasenseError(f"The adapter in {folder} lacks {name}. Train or copy it again.")
    try:
        if (version := json.loads((folder / _CARD).read_bytes())["format"]) > FORMAT_VERSION:
            raise MetasenseError(f"{folder} has adapter format {version}. Upgrade metasense.")
        state = load_file(folder / _HEAD)
        head = ConfidenceHead(base.get_output_embeddings().in_features, len(state["hidden.bias"]))
        head.load_state_dict(state)
        model = peft.PeftModel.from_pretrained(base, folder)
        # PEFT only warns of missing weights, and leaves them as initialised.
        wanted = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
        if odd := wanted.keys() ^ load_file(folder / _LORA).keys():
            raise ValueError(f"{min(odd)} is missing or extra")
    except (KeyError, RuntimeError, SafetensorError, ValueError) as error:
        raise MetasenseError(
            f"The adapter in {folder} is damaged, or is for another model: {first_line(error)}."
        ) from error
    return model.eval(), head.to(model.device).eval()
