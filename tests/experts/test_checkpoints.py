"""PyTorch's pickled checkpoints, from a local publisher, are converted once and never run."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from metasense.errors import MetasenseError, is_transient
from metasense.experts import ExpertItem, ExpertQuestion
from metasense.files import cache_dir
from metasense.hub import model_folder, weights_file
from metasense.pickled_weights import converted_download

from expert_runs import expert_of, items_of, opened
from tiny_experts import save_clip, save_resnet, save_text_model, save_vit
from tiny_models import save_language_model

WEIGHTS = {"layer.weight": torch.arange(6.0).view(2, 3).T, "layer.bias": torch.ones(3).half()}
SMALL = "shufflenet_v2_x0_5"


def pickle_weights(folder, old="model.safetensors", new="pytorch_model.bin"):
    torch.save(load_file(folder / old), folder / new)
    (folder / old).unlink()


def converted():
    return [path for path in cache_dir().glob("weights-*/*") if path.suffix != ".lock"]


@pytest.mark.parametrize(
    ("save", "names"),
    [
        (save_vit, ()),
        (save_resnet, ()),
        (save_text_model, ()),
        (save_clip, ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")),
    ],
)
def test_a_repository_with_only_a_pickle_gives_the_same_features(save, names, publisher, digits):
    folder = publisher.repository("maker/model")
    settings, _ = save(folder)
    items = [ExpertItem("a", "tin")] if save is save_text_model else items_of(digits)[:2]
    expected = expert_of(**settings).features(items)
    pickle_weights(folder, *names)
    for model in ("maker/model", "maker/model@main", str(folder)):
        found = expert_of(**settings | {"model": model}).features(items)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert len(publisher.downloads) == len(set(publisher.downloads))


def test_a_sharded_language_model_with_tied_weights(publisher):
    folder = publisher.repository("maker/model")
    save_language_model("llama", folder, tie_word_embeddings=True)
    asked = [ExpertItem("a", ExpertQuestion("Ice?", ("ab", "cd")))]
    (expected,) = expert_of(backend="language_model", model=str(folder)).answer(asked)

    weights = load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    shard_of = {n: f"pytorch_model-0000{1 + ('layers' in n)}-of-00002.bin" for n in weights}
    for shard in set(shard_of.values()):
        torch.save({n: weights[n] for n in weights if shard_of[n] == shard}, folder / shard)
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shard_of}))
    (folder / "model.safetensors").unlink()

    (found,) = expert_of(backend="language_model", model="maker/model").answer(asked)
    assert found.score == pytest.approx(expected.score, abs=1e-5)


@pytest.mark.parametrize("own", ["open_clip_model.safetensors", "open_clip_pytorch_model.bin"])
def test_of_two_layouts_each_back_end_takes_and_fetches_only_its_own(own, publisher, digits):
    folder = publisher.repository("laion/both")
    settings, _ = save_clip(folder)
    items = items_of(digits)[:1]
    expected = expert_of(**settings).features(items)
    if own.endswith(".bin"):
        pickle_weights(folder, "open_clip_model.safetensors", own)
    save_vit(folder)
    (folder / "pytorch_model.bin").write_bytes(b"never read")
    for model in (str(folder), "laion/both"):
        found = expert_of(**settings | {"model": model}).features(items)
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert weights_file("laion/both").name == "model.safetensors"
    assert [name for name in publisher.downloads if "json" not in name] == [
        own,
        "model.safetensors",
    ]


def test_a_download_says_one_line_and_then_works_offline(publisher, monkeypatch, caplog, capfd):
    save_text_model(folder := publisher.repository("maker/model"))
    pickle_weights(folder)
    capfd.readouterr()
    first = model_folder("maker/model")
    assert model_folder("maker/model") == first
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert model_folder("maker/model") == first
    assert [r.getMessage() for r in caplog.records if r.name.startswith("metasense")] == [
        "Downloading maker/model from the Hugging Face Hub.",
        "Converted pytorch_model.bin to safetensors, in the cache.",
    ]
    assert capfd.readouterr().err == ""


def test_a_hub_file_that_differs_from_its_hash_is_refused_until_fetched_again(publisher):
    torch.save(WEIGHTS, publisher.repository("maker/model") / "pytorch_model.bin")
    one = np.float32(5).tobytes()
    publisher.spoil = lambda _, content: content.replace(one, bytes(4))
    with pytest.raises(MetasenseError, match="its publisher gives") as raised:
        weights_file("maker/model")
    assert converted() == []
    publisher.spoil = lambda _, content: content
    Path(re.search("Delete (.*), and run", str(raised.value))[1]).unlink()
    torch.testing.assert_close(load_file(weights_file("maker/model")), WEIGHTS)


def as_densenet_is_published(name):
    return re.sub(r"(denselayer\d+\.(?:norm|conv))(\d)", r"\1.\2", name)


@pytest.mark.parametrize(
    "name",
    [
        "mobilenet_v2",
        "mnasnet0_5",
        pytest.param("densenet121", marks=pytest.mark.slow),
    ],
)
def test_a_torchvision_tag_brings_its_weights_and_its_own_resizing(name, publish_tag, digits):
    model = torchvision.models.get_model(name, num_classes=2)
    transform = torchvision.models.get_model_weights(name).IMAGENET1K_V1.transforms()
    items = items_of(digits)[:2]
    pixels = torch.stack([transform(image) for image in opened(items)])
    for layer in model.modules():
        layer.momentum = 1.0  # or a random network's signal dies out
    with torch.no_grad():
        model(pixels)
        expected = model.eval()(pixels)
    # Checkpoints of that age do not count their batches.
    weights = {n: t for n, t in model.state_dict().items() if "num_batches" not in n}
    weights = {as_densenet_is_published(n): tensor for n, tensor in weights.items()}
    file = publish_tag(name, "IMAGENET1K_V1", weights)
    for given in ("IMAGENET1K_V1", str(file)):
        options = {"weights": given, "head": "classifier", "classes": ["a", "b"]}
        found = expert_of(backend="torchvision", model=name, **options).features(items)
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.ptp(expected.numpy()))


def test_a_download_that_is_cut_or_absent_leaves_nothing_behind(publisher, publish_tag):
    url = f"{publisher.url}/{publish_tag(SMALL, 'DEFAULT', WEIGHTS).name}"
    publisher.spoil = lambda _, content: content[:-9]
    with pytest.raises(MetasenseError, match=r"its publisher gives .* Run again"):
        converted_download(url)
    with pytest.raises(MetasenseError, match=r"did not download \(HTTP Error 404") as raised:
        converted_download(f"{publisher.url}/absent.pth")
    assert not is_transient(raised.value)
    assert converted() == []
    publisher.spoil = lambda _, content: content
    torch.testing.assert_close(load_file(converted_download(url)), WEIGHTS)


def test_a_checkpoint_in_torchs_own_cache_is_not_downloaded(publisher, publish_tag):
    file = publish_tag(SMALL, "DEFAULT", WEIGHTS)
    (kept := Path(torch.hub.get_dir(), "checkpoints")).mkdir(parents=True)
    shutil.copy(file, kept)
    assert converted_download(f"{publisher.url}/{file.name}").is_file()
    assert publisher.downloads == []


def test_stages_that_ask_at_once_share_one_download(publisher, publish_tag):
    file = publish_tag(SMALL, "DEFAULT", WEIGHTS)
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(converted_download, [f"{publisher.url}/{file.name}"] * 4))
    assert (list(found), publisher.downloads) == (converted(), [file.name])


@pytest.mark.slow
def test_processes_that_ask_the_hub_at_once_share_one_conversion(publisher):
    save_text_model(folder := publisher.repository("maker/model"))
    pickle_weights(folder)
    script = (
        "import logging, metasense.hub; logging.basicConfig(level='INFO');"
        "metasense.hub.model_folder('maker/model')"
    )
    command = [sys.executable, "-c", script]
    stages = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    printed = "".join(stage.communicate()[1] for stage in stages)
    assert [stage.returncode for stage in stages] == [0, 0, 0]
    assert (printed.count("Converted"), len(converted())) == (1, 1)
    assert "Fetching" not in printed


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    "content",
    [
        WEIGHTS,
        {"epoch": 3, "state_dict": {f"module.{name}": t for name, t in WEIGHTS.items()}},
        {"model": {name: torch.nn.Parameter(t) for name, t in WEIGHTS.items()}, "optimizer": {}},
    ],
)
def test_checkpoints_as_training_scripts_save_them(content, zipped, publisher, tmp_path):
    torch.save(content, tmp_path / "epoch_3.pt", _use_new_zipfile_serialization=zipped)
    for given in (tmp_path / "epoch_3.pt", tmp_path):
        torch.testing.assert_close(load_file(weights_file(str(given))), WEIGHTS)
    assert len(converted()) == 1


def test_a_changed_checkpoint_is_converted_anew(publisher, tmp_path):
    for value in (1.0, 2.0):
        torch.save({"w": torch.tensor(value)}, file := tmp_path / "w.pth")
        assert load_file(weights_file(str(file)))["w"] == value


class MakesAFolder:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_run_code_does_not(zipped, publisher, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    content = WEIGHTS | {"extra": MakesAFolder(tmp_path / "ran")}
    file = publisher.repository("maker/model") / "pytorch_model.bin"
    torch.save(content, file, _use_new_zipfile_serialization=zipped)
    with pytest.raises(MetasenseError, match=r"holds more than weights \(\w+\.mkdir\)") as raised:
        model_folder("maker/model")
    assert "weights_only" not in str(raised.value)
    assert not (tmp_path / "ran").exists()
    assert converted() == []


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("kept", [0, 20, 200, -5])
def test_a_cut_checkpoint_says_so(kept, zipped, publisher, tmp_path):
    torch.save(WEIGHTS, file := tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(MetasenseError, match=r"w\.pth is cut short"):
        weights_file(str(file))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda file: torch.save(torch.nn.Linear(1, 1), file), r"Linear\).*state_dict\(\) alone"),
        (lambda file: torch.save([1, 2], file), "no table of weights"),
        (lambda file: torch.jit.script(torch.nn.ReLU()).save(file), "is a TorchScript archive"),
        (lambda file: file.write_text("version https://git-lfs"), "no PyTorch checkpoint"),
    ],
)
def test_what_is_no_checkpoint_is_named(write, message, publisher, tmp_path):
    write(tmp_path / "w.pt")
    with pytest.raises(MetasenseError, match=message):
        weights_file(str(tmp_path / "w.pt"))


def test_of_two_unnamed_files_none_is_guessed(tmp_path):
    for name in ("best", "last"):
        save_file({"w": torch.ones(1)}, tmp_path / f"{name}.safetensors")
    with pytest.raises(MetasenseError, match=r"both best\.safetensors and last\.safetensors"):
        weights_file(str(tmp_path))
