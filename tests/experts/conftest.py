import hashlib
import io
import shutil
import threading

import pytest
import torch
import torchvision
from huggingface_hub import constants
from publishers import Publisher

from metasense.datasets.image_settings import ImageSettings
from metasense.datasets.image_streams import build_image_set


@pytest.fixture(scope="session")
def digits():
    draws = [{"source": "digits", "items": 24, "probe": 70}]
    return build_image_set(ImageSettings(streams={"s": {"order": "by_domain", "draws": draws}}))


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """With empty caches. This process and those that it starts take it for the Hub."""
    home = tmp_path / "publishing"
    server = Publisher(home / "served")
    server.root.mkdir(parents=True)
    for name, value in {
        "HF_ENDPOINT": server.url,
        "HF_HOME": home / "hf",
        "HF_HUB_CACHE": home / "hf/hub",
        "METASENSE_CACHE_DIR": home / "cache",
        "TORCH_HOME": home / "torch",
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, str(value))
    # The Hub's client has read its variables already.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "hf/hub"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()
    shutil.rmtree(home)


@pytest.fixture
def publish_tag(publisher, monkeypatch):
    """Serve weights as those of a torchvision tag, in the format from before torch 1.6."""

    def publish(model, tag, weights):
        torch.save(weights, file := io.BytesIO(), _use_new_zipfile_serialization=False)
        name = f"{model}-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
        (publisher.root / name).write_bytes(file.getvalue())
        record = torchvision.models.get_model_weights(model)[tag].value
        monkeypatch.setattr(record, "url", f"{publisher.url}/{name}")
        return publisher.root / name

    return publish
