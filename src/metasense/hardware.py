"""Where torch runs, and in which precision."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch

from metasense.errors import MetasenseError
from metasense.settings import HardwareSettings


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bf16: bool

    @property
    def memory_format(self) -> torch.memory_format:
        # cuDNN gains from channels-last only on tensor cores; oneDNN gains in either precision.
        gains = self.device.type == "cpu" or (self.device.type == "cuda" and self.bf16)
        return torch.channels_last if gains else torch.contiguous_format

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, torch.bfloat16) if self.bf16 else nullcontext()

    def __str__(self) -> str:
        return f"{self.device.type}, {'bf16' if self.bf16 else 'fp32'}"


def choose_hardware(settings: HardwareSettings) -> Hardware:
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    available = [name for name, found in present.items() if found]
    device = available[0] if settings.device == "auto" else settings.device
    if device not in available:
        raise MetasenseError(
            f"hardware.device is {device}, but torch finds only {', '.join(available)}. "
            "Install the device's driver, or set hardware.device to auto."
        )
    bf16 = (
        _has_native_bf16(device) if settings.precision == "auto" else settings.precision == "bf16"
    )
    return Hardware(torch.device(device), bf16)


def _has_native_bf16(device: str) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()
