"""Attach LoRA to the projections that an architecture really has."""

from typing import Any

import peft

from metasense.errors import MetasenseError
from metasense.llm.settings import LoraSettings

# Phi-3 computes queries, keys and values in one layer, and its gate with its up projection.
_FUSED = {
    "q_proj": "qkv_proj",
    "k_proj": "qkv_proj",
    "v_proj": "qkv_proj",
    "gate_proj": "gate_up_proj",
    "up_proj": "gate_up_proj",
}


def resolve_targets(model: Any, targets: list[str]) -> list[str]:
    """The model's own names for the targets. peft would ignore one that matches nothing."""
    layers = {
        name.rpartition(".")[2]
        for name, module in model.named_modules()
        if _has_weight_matrix(module)
    }
    resolved = set()
    for target in targets:
        layer = target if target in layers else _FUSED.get(target, target)
        if layer not in layers:
            raise MetasenseError(
                f"lora.targets names {target}, which {model.config.model_type} models lack. "
                f"Choose among {', '.join(sorted(layers))}."
            )
        resolved.add(layer)
    return sorted(resolved)


def _has_weight_matrix(module: Any) -> bool:
    weight = getattr(module, "weight", None)
    return getattr(weight, "ndim", 0) == 2


def attach_lora(model: Any, settings: LoraSettings) -> Any:
    n_layers = model.config.get_text_config().num_hidden_layers
    first = int(settings.from_depth * n_layers)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.rank,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        lora_dropout=settings.dropout,
        target_modules=resolve_targets(model, settings.targets),
        layers_to_transform=list(range(first, n_layers)) if first else None,
    )
    return peft.get_peft_model(model, config)
