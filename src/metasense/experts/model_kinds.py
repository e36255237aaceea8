"""Tell from a model's folder which back ends and heads can run it, without loading weights."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from metasense.errors import MetasenseError, first_line
from metasense.experts.settings import BACKENDS, ExpertSettings
from metasense.pretrained import loading

_ANY_HEAD = ("probe", "zero_shot", "classifier")
_CAUSAL_SUFFIXES = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@dataclass(frozen=True)
class ModelKind:
    description: str
    heads: dict[str, tuple[str, ...]]  # those that work, for each back end that can run it


def check_kind(settings: ExpertSettings, folder: Path) -> None:
    """Refuse a model that its back end or head cannot run, and name those that can."""
    kinds = _kinds_in(settings.model, folder)
    if not any(settings.head in kind.heads.get(settings.backend, ()) for kind in kinds):
        wanted = _in_words(settings.backend, (settings.head,))
        fitting = [_in_words(*use) for kind in kinds for use in kind.heads.items()]
        advice = "; or ".join(fitting) or "a class of your own, with backend: custom"
        raise MetasenseError(
            f"{settings.model} is {kinds[0].description}, so it cannot run as {wanted}. "
            f"Use {advice}."
        )


def read_config(name: str, folder: Path) -> Any:
    with loading(name):
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def output_names(config: Any) -> list[str]:
    return [name for _, name in sorted(config.id2label.items())]


def entailment_outputs(config: Any) -> list[int]:
    return [place for place, name in config.id2label.items() if name.lower().startswith("entail")]


def check_classifier(settings: ExpertSettings, config: Any) -> None:
    """A transformers classifier must pick one of several outputs, and these need names."""
    names = output_names(config)
    if len(names) == 1 or config.problem_type == "regression":
        raise MetasenseError(
            f"{settings.model} gives a score, and no probability for each class. Use head: probe."
        )
    if config.problem_type == "multi_label_classification":
        raise MetasenseError(
            f"{settings.model} is a multi-label classifier, so its outputs are no choice of one "
            "class. Use head: probe."
        )
    if settings.classes and len(settings.classes) != len(names):
        raise MetasenseError(
            f"{settings.model} has {len(names)} outputs, and `classes` names "
            f"{len(settings.classes)}."
        )
    if not settings.classes and names == [f"LABEL_{place}" for place in range(len(names))]:
        raise MetasenseError(
            f"{settings.model} calls its outputs LABEL_0 to {names[-1]}, which does not say what "
            "they mean. Name them, in order, in `classes`."
        )


def _in_words(backend: str, heads: tuple[str, ...]) -> str:
    if "head" not in BACKENDS[backend].keys:
        return f"backend: {backend}"
    return f"backend: {backend} with head: {' or '.join(heads)}"


def _kinds_in(name: str, folder: Path) -> list[ModelKind]:
    """A repository may hold one model in the layouts of several libraries."""
    kinds = []
    if (folder / "metasense.json").is_file():
        kinds.append(ModelKind("a tuned adapter", {"language_model": _ANY_HEAD}))
    if (folder / "open_clip_config.json").is_file():
        kinds.append(ModelKind("an open_clip model", {"open_clip": ("probe", "zero_shot")}))
    keys = _config_keys(folder / "config.json")
    if "architecture" in keys:
        heads = ("probe", "classifier")
        kinds.append(ModelKind("an image model of timm", {"timm": heads, "transformers": heads}))
    elif "model_type" in keys:
        kinds.append(_transformers_kind(read_config(name, folder)))
    if not kinds:
        raise MetasenseError(
            f"{name} has no config.json or open_clip_config.json that names its architecture. For "
            "weights alone, give the architecture in `model`, and these in `weights`."
        )
    return kinds


def _config_keys(file: Path) -> set[str]:
    try:
        return set(json.loads(file.read_bytes())) if file.is_file() else set()
    except (TypeError, ValueError) as error:
        raise MetasenseError(f"{file} is damaged: {first_line(error)}.") from error


def _transformers_kind(config: Any) -> ModelKind:
    bare_class: Any = transformers.MODEL_MAPPING.get(type(config), None)
    if isinstance(bare_class, tuple):
        bare_class = bare_class[0]
    reads = getattr(bare_class, "main_input_name", None)
    if hasattr(bare_class, "get_text_features") and hasattr(bare_class, "get_image_features"):
        if _was_saved_as(config, "ForImageClassification"):
            return ModelKind("a classifier on a vision tower", {"transformers": ("classifier",)})
        return ModelKind("a vision-language model", {"transformers": ("probe", "zero_shot")})
    if reads == "pixel_values":
        if _was_saved_as(config, "ForImageClassification"):
            return ModelKind("an image classifier", {"transformers": ("probe", "classifier")})
        return ModelKind("an image model with no classifier", {"transformers": ("probe",)})
    if reads == "input_ids":
        return _text_kind(config)
    return ModelKind(f"a {config.model_type} model, which reads neither images nor texts", {})


def _text_kind(config: Any) -> ModelKind:
    if _was_saved_as(config, "ForSequenceClassification"):
        if len(entailment_outputs(config)) == 1:
            return ModelKind("an NLI model", {"transformers_text": _ANY_HEAD})
        return ModelKind(
            "a text classifier with no output named entailment",
            {"transformers_text": ("classifier", "probe")},
        )
    is_decoder = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if is_decoder and not config.is_encoder_decoder and _was_saved_as(config, *_CAUSAL_SUFFIXES):
        return ModelKind(
            "a causal language model",
            {"language_model": _ANY_HEAD, "transformers_text": ("probe",)},
        )
    return ModelKind("a text encoder with no classifier", {"transformers_text": ("probe",)})


def _was_saved_as(config: Any, *suffixes: str) -> bool:
    """Whether the checkpoint's class has one of these in its name."""
    return any(suffix in name for name in config.architectures or () for suffix in suffixes)
