"""Tiny random models of each back end. Each function saves one, and gives its params."""

import json

import open_clip
import timm
import torch
import torchvision
import transformers
from safetensors.torch import save_model

from metasense.datasets.digits import CLASSES

from tiny_models import LAYERS, VOCABULARY, byte_tokenizer, save_language_model

BACKWARDS = CLASSES[::-1]
TOPICS = ["pets", "hot_food", "tools"]
_WORDS = [["cat", "dog", "a pony"], ["soup", "stew", "pie"], ["saw", "an axe", "drill"]]
# Items' contents, and their labels.
TEXTS = [f"{n} {words[n % 3]}{'!' * n}" for n in range(8) for words in _WORDS], TOPICS * 8


def save_vit(folder):
    config = transformers.ViTConfig(
        **LAYERS, image_size=16, patch_size=8, id2label=dict(enumerate(BACKWARDS))
    )
    (model := transformers.ViTForImageClassification(config)).save_pretrained(folder)
    transformers.ViTImageProcessor(size=16).save_pretrained(folder)
    return {"backend": "transformers", "model": str(folder)}, lambda x: model.eval()(x).logits


def save_resnet(folder):
    model = timm.create_model("test_resnet", num_classes=10)
    timm.models.save_for_hf(model, folder, {"label_names": BACKWARDS}, safe_serialization=True)
    return {"backend": "timm", "model": str(folder)}, model.eval()


def save_mobilenet(folder):
    model = torchvision.models.mobilenet_v3_small(num_classes=10)
    save_model(model, folder / "model.safetensors")
    settings = {"model": "mobilenet_v3_small", "weights": str(folder), "classes": BACKWARDS}
    return {"backend": "torchvision", **settings}, model.eval()


def save_clip(folder):
    config = {
        "embed_dim": 8,
        "vision_cfg": {"layers": 1, "width": 64, "image_size": 32, "patch_size": 16},
        "text_cfg": {"layers": 1, "width": 64, "heads": 1},
    }
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_model(model := open_clip.CLIP(**config), folder / "open_clip_model.safetensors")
    return {"backend": "open_clip", "model": str(folder), "head": "zero_shot"}, model.eval()


def save_function(folder, body="return np.stack(images)[:, ::4, ::4, 0].reshape(-1, 64)"):
    (folder / "own.py").write_text(f"import numpy as np\n\ndef f(images):\n    {body}\n")
    return {"backend": "python", "model": f"{folder}/own.py:f"}


def save_text_model(folder, model_type="bert", labels=TOPICS[::-1], **settings):
    """A sequence classifier, or with no labels the bare model."""
    torch.manual_seed(0)
    sizes = LAYERS | {"max_position_embeddings": 64, "initializer_range": 0.3}
    named = {"id2label": dict(enumerate(labels))} if labels else {}
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=VOCABULARY, pad_token_id=0, **sizes | named | settings
    )
    auto = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel
    (model := auto.from_config(config)).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    return {"backend": "transformers_text", "model": str(folder)}, model.eval()


def save_nli_model(folder):
    settings, model = save_text_model(folder, labels=["neutral", "ENTAILMENT", "contradiction"])
    return settings | {"head": "zero_shot"}, model


def save_causal_model(folder):
    return {"backend": "language_model", "model": save_language_model("llama", folder)}


ON_TEXTS = {
    "text probe": lambda folder: save_text_model(folder, labels=None)[0],
    "text classifier": lambda folder: save_text_model(folder)[0] | {"head": "classifier"},
    "text zero-shot": lambda folder: save_nli_model(folder)[0],
    "language model": save_causal_model,
}
BUILT_IN = {
    "transformers probe": lambda folder: save_vit(folder)[0],
    "timm classifier": lambda folder: save_resnet(folder)[0] | {"head": "classifier"},
    "torchvision classifier": lambda folder: save_mobilenet(folder)[0] | {"head": "classifier"},
    "open_clip zero-shot": lambda folder: save_clip(folder)[0],
    "python probe": save_function,
}
