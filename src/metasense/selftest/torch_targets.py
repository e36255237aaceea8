"""The devices and precisions that torch's paths are tested in."""

import torch

from metasense.hardware import choose_hardware
from metasense.selftest.checks import Target
from metasense.settings import HardwareSettings

CPU = HardwareSettings(device="cpu", precision="fp32")


def has_gpu() -> bool:
    return choose_hardware(HardwareSettings()).device.type != "cpu"


def torch_targets(limits: dict[str, float]) -> list[Target]:
    """Each precision on the GPU. Without one, the reduced precisions on the CPU."""
    best = choose_hardware(HardwareSettings())
    device = best.device.type
    precisions = ["bf16", "fp16"] if best.precision == "bf16" else ["fp16"]
    if device != "cpu":
        precisions.insert(0, "fp32")
    return [
        Target(
            f"{device}, {precision}",
            HardwareSettings.model_validate({"device": device, "precision": precision}),
            limits[precision],
        )
        for precision in precisions
    ]


def describe_torch() -> dict[str, object]:
    best = choose_hardware(HardwareSettings())
    names = {"cuda": torch.cuda.get_device_name, "mps": lambda: "Apple's GPU", "cpu": lambda: None}
    return {
        "torch_threads": torch.get_num_threads(),
        "torch_gpu": names[best.device.type](),
    }
