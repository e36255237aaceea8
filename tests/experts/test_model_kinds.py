"""`locate_model`, which the preflight calls, refuses a model that its back end cannot run."""

import pytest
import transformers

from metasense.errors import MetasenseError
from metasense.experts.backends import locate_model
from metasense.experts.settings import ExpertSettings

from tiny_experts import (
    save_causal_model,
    save_clip,
    save_function,
    save_resnet,
    save_text_model,
    save_vit,
)
from tiny_models import LAYERS


def save_bare_vit(folder):
    save_vit(folder)
    transformers.ViTModel.from_pretrained(folder).save_pretrained(folder)


def save_without_tokenizer(folder):
    save_text_model(folder)
    for file in folder.glob("tokenizer*"):
        file.unlink()


SAVERS = {
    "vit": save_vit,
    "bare vit": save_bare_vit,
    "timm": save_resnet,
    "open_clip": save_clip,
    "clip": transformers.CLIPConfig().save_pretrained,
    "whisper": transformers.WhisperConfig().save_pretrained,
    "t5": transformers.T5Config(architectures=["T5ForConditionalGeneration"]).save_pretrained,
    "bert": transformers.BertConfig(**LAYERS, architectures=["BertForMaskedLM"]).save_pretrained,
    "topics": save_text_model,
    "unnamed": lambda folder: save_text_model(folder, labels=["LABEL_0", "LABEL_1"]),
    "ranker": lambda folder: save_text_model(folder, labels=["LABEL_0"]),
    "tagger": lambda folder: save_text_model(folder, problem_type="multi_label_classification"),
    "no tokenizer": save_without_tokenizer,
    "llama": save_causal_model,
    "empty": lambda folder: None,
}


@pytest.mark.parametrize(
    ("model", "backend", "head", "message"),
    [
        ("topics", "transformers", "probe", "Use backend: transformers_text with head: classifier"),
        ("llama", "transformers", "probe", "Use backend: language_model; or"),
        ("bert", "timm", "probe", "is a text encoder .* Use backend: transformers_text"),
        ("vit", "transformers_text", "probe", "Use backend: transformers with head: probe or"),
        ("vit", "language_model", "probe", "is an image classifier"),
        ("vit", "timm", "probe", "Use backend: transformers"),
        ("vit", "transformers", "zero_shot", "with head: probe or classifier"),
        ("bare vit", "transformers", "classifier", r"no classifier.* with head: probe\.$"),
        ("timm", "transformers_text", "probe", "Use backend: timm"),
        ("open_clip", "transformers", "zero_shot", "Use backend: open_clip"),
        ("clip", "open_clip", "probe", "Use backend: transformers with head: probe or zero_shot"),
        ("clip", "transformers", "classifier", "with head: probe or zero_shot"),
        ("clip", "transformers_text", "probe", "is a vision-language model"),
        ("whisper", "language_model", "probe", "neither images nor texts.* backend: custom"),
        ("t5", "language_model", "probe", "Use backend: transformers_text with head: probe"),
        ("bert", "language_model", "probe", "Use backend: transformers_text with head: probe"),
        ("bert", "transformers_text", "classifier", r"with head: probe\.$"),
        ("topics", "transformers_text", "zero_shot", "no output named entailment"),
        ("unnamed", "transformers_text", "classifier", "LABEL_0 to LABEL_1.* in `classes`"),
        ("ranker", "transformers_text", "classifier", "gives a score"),
        ("tagger", "transformers_text", "classifier", "multi-label"),
        ("no tokenizer", "transformers_text", "probe", "has no tokenizer"),
        ("empty", "transformers", "probe", r"no config\.json"),
    ],
)
def test_the_wrong_kind_is_refused_before_its_weights_are_fetched(
    model, backend, head, message, publisher
):
    SAVERS[model](publisher.repository("maker/model"))
    with pytest.raises(MetasenseError, match=message):
        locate_model(ExpertSettings(backend=backend, model="maker/model", head=head))
    assert all(name.endswith(".json") for name in publisher.downloads)


@pytest.mark.parametrize(
    "settings",
    [
        {"backend": "torchvision", "model": "squeezenet1_1"},
        {"backend": "timm", "model": "test_resnet"},
    ],
)
def test_the_weights_of_another_model_are_refused(settings, tmp_path):
    save_text_model(tmp_path)
    with pytest.raises(MetasenseError, match="does not fit this model"):
        locate_model(ExpertSettings(**settings, weights=str(tmp_path)))


def test_outputs_that_lack_their_names_are_refused(tmp_path):
    settings = save_text_model(tmp_path)[0] | {"head": "classifier"}
    with pytest.raises(MetasenseError, match="has 3 outputs, and `classes` names 2"):
        locate_model(ExpertSettings(**settings, classes=["a", "b"]))
    settings = {"backend": "timm", "model": "test_resnet", "head": "classifier"}
    with pytest.raises(MetasenseError, match="does not name its outputs"):
        locate_model(ExpertSettings(**settings, weights=str(tmp_path)))


def test_a_function_that_is_none_is_refused(tmp_path):
    save_function(tmp_path)
    with pytest.raises(MetasenseError, match="is not a function"):
        locate_model(ExpertSettings(backend="python", model=f"{tmp_path}/own.py:np"))
