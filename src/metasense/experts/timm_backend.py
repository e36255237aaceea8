"""timm models, named as `architecture.tag`, or by a folder or Hub repository that timm saved."""

from pathlib import Path
from typing import Any

import timm
from timm.data import create_transform, resolve_data_config

from metasense.errors import MetasenseError, first_line
from metasense.experts.encoder import Encoder, load_weights
from metasense.experts.model_kinds import check_kind
from metasense.experts.settings import ExpertSettings
from metasense.hub import config_folder, weights_file
from metasense.pickled_weights import converted_download


def locate(settings: ExpertSettings) -> Path:
    file = _weights(settings)
    _encoder(settings, file)  # refuses the weights of another model
    return file


def load(settings: ExpertSettings) -> Encoder:
    return _encoder(settings, _weights(settings))


def _weights(settings: ExpertSettings) -> Path:
    if _is_saved(settings):
        check_kind(settings, config_folder(settings.model))
        return weights_file(settings.weights or settings.model)
    name = _name(settings)
    try:
        config = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError as error:
        raise MetasenseError(f"timm: {first_line(error)}. {_hint(name)}") from error
    if config is None:
        raise MetasenseError(f"timm has no model {name}. {_hint(name)}")
    if weights := settings.weights or config.hf_hub_id:
        return weights_file(weights)
    if config.url and isinstance(config.url, str) and config.url.endswith((".pth", ".pt")):
        return converted_download(config.url)
    raise MetasenseError(f"timm publishes no weights for {name}. Give them in `weights`.")


def _encoder(settings: ExpertSettings, file: Path) -> Encoder:
    name = f"local-dir:{config_folder(settings.model)}" if _is_saved(settings) else _name(settings)
    keeps_classifier = settings.head == "classifier"
    outputs: dict[str, Any] = {}
    if not keeps_classifier:
        outputs["num_classes"] = 0  # timm then gives the pooled features
    elif settings.classes:
        outputs["num_classes"] = len(settings.classes)
    try:
        model: Any = timm.create_model(name, **outputs)
    except (KeyError, OSError, RuntimeError, ValueError) as error:
        raise MetasenseError(f"timm cannot build {settings.model}: {first_line(error)}.") from error
    config = model.pretrained_cfg
    if keeps_classifier and not settings.weights and config.get("num_classes") == 0:
        raise MetasenseError(f"{settings.model} has no classifier. Use head: probe.")
    if keeps_classifier and not (settings.classes or config.get("label_names")):
        raise MetasenseError(
            f"{settings.model} does not name its outputs. Name them, in order, in `classes`, or "
            "use head: probe."
        )
    unused = () if keeps_classifier else _classifier_prefixes(config)
    load_weights(model, file, settings.weights or settings.model, unused=unused)
    preprocess = create_transform(**resolve_data_config(config))
    return Encoder(model, preprocess, model, classes=config.get("label_names") or ())


def _classifier_prefixes(config: dict[str, Any]) -> tuple[str, ...]:
    layers = config["classifier"]
    if isinstance(layers, str):
        layers = [layers]
    return tuple(f"{layer}." for layer in layers)


def _is_saved(settings: ExpertSettings) -> bool:
    return "/" in _name(settings) or Path(settings.model).is_dir()


def _name(settings: ExpertSettings) -> str:
    return settings.model.removeprefix("timm/")


def _hint(name: str) -> str:
    return f"timm.list_pretrained('{name[:6]}*') lists similar names."
