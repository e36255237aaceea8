import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_model

from metasense.errors import MetasenseError
from metasense.experts.backends import load_expert
from metasense.experts.heads import LinearProbe
from metasense.experts.settings import ExpertSettings
from metasense.settings import HardwareSettings

from expert_runs import FP32, expert_of, items_of, opened, trials_of

RESNET = ExpertSettings(backend="timm", model="resnet18.a1_in1k")
ITS_WEIGHTS = "timm/resnet18.a1_in1k"


@pytest.mark.slow
def test_resnet18_gives_the_same_logits_through_torchvision_and_timm(digits):
    twin = ExpertSettings(backend="torchvision", model="resnet18", weights=ITS_WEIGHTS)
    items = items_of(digits)
    published = timm.create_model(RESNET.model, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(published))
    with torch.no_grad():
        imagenet_logits = published(torch.stack([transform(image) for image in opened(items)]))
    tables = []
    for settings in (RESNET, twin):
        expert = load_expert(settings, FP32)
        features = torch.tensor(expert.features(items))
        torch.testing.assert_close(published.fc(features), imagenet_logits, atol=1e-3, rtol=0)
        tables.append(trials_of(expert, digits))
    np.testing.assert_allclose(*(np.log(np.stack(t["probabilities"])) for t in tables), atol=1e-4)
    assert tables[0].loc[tables[0]["domain"] == "clean", "correct"].mean() > 0.3


def test_bf16_features_stay_close_to_fp32(digits):
    items = items_of(digits)[:1]
    full, half = (
        load_expert(RESNET, HardwareSettings(device="cpu", precision=precision)).features(items)
        for precision in ("fp32", "bf16")
    )
    assert 0 < np.linalg.norm(half - full) < 0.1 * np.linalg.norm(full)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backend": "timm", "model": "resnet19"}, r"no model resnet19\. timm\.list_pretrained"),
        ({"backend": "timm", "model": "resnet18.nope"}, "nope"),
        ({"backend": "torchvision", "model": "alex", "weights": "w"}, "no classifier alex"),
        (
            {"backend": "torchvision", "model": "alexnet", "weights": "no.safetensors"},
            "tags for alexnet: IMAGENET1K_V1",
        ),
        ({"backend": "torchvision", "model": "alexnet", "weights": "w.pth"}, "is cut short"),
        ({"backend": "open_clip", "model": "ViT-B-32", "weights": "opnai"}, "Tags: .*openai"),
        ({"backend": "transformers", "model": "."}, r"no config\.json"),
    ],
)
def test_a_model_that_is_not_there_says_what_to_do(settings, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("METASENSE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "w.pth").touch()
    with pytest.raises(MetasenseError, match=message):
        expert_of(**settings)


def test_weights_of_another_architecture_are_refused(tmp_path):
    save_model(torchvision.models.resnet18(), file := str(tmp_path / "w.safetensors"))
    with pytest.raises(MetasenseError, match=r"w\.safetensors does not fit"):
        expert_of(backend="torchvision", model="resnet34", weights=file)


@pytest.mark.parametrize("classes", [["z", "a"], ["z", "a", "m"]])
def test_a_probes_logits_follow_the_order_of_the_classes(classes):
    corners = np.eye(len(classes))
    train = np.tile(corners, (6, 1)) + np.random.default_rng(0).normal(
        0, 0.1, (6 * len(classes), 1)
    )
    logits = LinearProbe.fit(train, classes * 6, classes).logits(corners)
    assert logits.argmax(axis=1).tolist() == list(range(len(classes)))


def test_a_probe_needs_examples_of_every_class():
    with pytest.raises(MetasenseError, match=r"has 0 of b\. Raise `probe`"):
        LinearProbe.fit(np.eye(4), ["a"] * 4, ["a", "b"])
