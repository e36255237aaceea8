import platform

import pytest
import torch

from metasense import hardware
from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.hardware import Hardware, choose_hardware
from metasense.settings import HardwareSettings


@pytest.fixture(autouse=True)
def _no_gpu_and_no_warning_yet(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    hardware._warn_once.cache_clear()


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(version, cuda):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'Tesla T4, {version}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(torch.version, "cuda", cuda)

    return install


@pytest.fixture
def gpu(monkeypatch):
    def install(capability, built="sm_75 sm_80 sm_90 sm_100 sm_120 compute_120"):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Some GPU")
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: capability >= (8, 0))

    return install


@pytest.mark.parametrize(
    ("capability", "chosen"),
    [((7, 5), "cuda, fp16"), ((8, 9), "cuda, bf16"), ((13, 0), "cuda, bf16")],
)
def test_a_gpu_gets_bf16_or_else_fp16(gpu, caplog, capability, chosen):
    gpu(capability)
    assert (str(choose_hardware(HardwareSettings())), caplog.text) == (chosen, "")


@pytest.mark.parametrize(("macos", "chosen"), [("13.6", "mps, fp16"), ("15.1", "mps, bf16")])
def test_a_mac_gets_16_bits(monkeypatch, macos, chosen):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(platform, "mac_ver", lambda: (macos, (), "arm64"))
    assert str(choose_hardware(HardwareSettings())) == chosen


@pytest.mark.parametrize(
    ("version", "cuda", "cause"),
    [
        ("550.54.15", "13.0", "CUDA 13.0 needs driver 580 or later, and this is 550"),
        ("580.95.05", None, "built without CUDA"),
        ("580.95.05", "13.0", "Check CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_gpu_that_torch_does_not_see_is_named_once(driver, caplog, version, cuda, cause):
    driver(version, cuda)
    for _ in range(2):
        assert choose_hardware(HardwareSettings()).device.type == "cpu"
    assert (caplog.text.count(cause), caplog.text.count("Tesla T4")) == (1, 1)
    with pytest.raises(MetasenseError, match=cause):
        choose_hardware(HardwareSettings(device="cuda"))


@pytest.mark.parametrize(("capability", "built"), [((7, 0), "sm_75"), ((12, 0), "sm_80 sm_90a")])
def test_a_gpu_that_torch_has_no_code_for_is_passed_over(gpu, caplog, capability, built):
    gpu(capability, built)
    assert choose_hardware(HardwareSettings()).device.type == "cpu"
    assert f"no code for compute capability {capability[0]}.0" in caplog.text


def test_a_user_who_chose_the_cpu_is_not_warned(driver, caplog, monkeypatch):
    driver("550.54.15", "13.0")
    choose_hardware(HardwareSettings(device="cpu"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    choose_hardware(HardwareSettings())
    assert caplog.text == ""


def test_doctor_names_the_gpu_that_torch_cannot_use(driver, capsys):
    driver("550.54.15", "13.0")
    assert main(["doctor"]) == 0
    assert "cannot use the Tesla T4" in capsys.readouterr().out


def test_a_forward_pass_that_does_not_fit_names_what_to_lower():
    with (
        pytest.raises(MetasenseError, match=r"Out of memory .* batch_size"),
        Hardware(torch.device("cpu")).autocast(),
    ):
        torch.empty(2**60, dtype=torch.uint8)
