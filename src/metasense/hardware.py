"""Where torch runs, and in which precision."""

import logging
import os
import platform
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache

import torch

from metasense.errors import MetasenseError
from metasense.settings import HardwareSettings

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# The oldest NVIDIA driver for each major version of CUDA.
_OLDEST_DRIVERS = {12: 525, 13: 580}
_OTHER_BUILDS = "https://pytorch.org/get-started/locally/"
# Only CUDA's allocator has an error class. MPS, the CPU, cuBLAS and cuDNN raise RuntimeError.
_OUT_OF_MEMORY = re.compile(
    "out of memory|not enough memory|(can't|cannot) allocate memory|invalid buffer size"
    "|alloc(ation)?_failed",
    re.IGNORECASE,
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str = "fp32"  # a key of DTYPES

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def memory_format(self) -> torch.memory_format:
        # cuDNN gains from channels-last only on tensor cores; oneDNN gains in any precision.
        on_tensor_cores = self.device.type == "cuda" and self.precision != "fp32"
        gains = on_tensor_cores or self.device.type == "cpu"
        return torch.channels_last if gains else torch.contiguous_format

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """For the forward pass of a model whose weights are in fp32."""
        is_reduced = self.precision != "fp32"
        casting = torch.autocast(self.device.type, self.dtype) if is_reduced else nullcontext()
        with memory_advice("running a model", "Lower its batch_size."), casting:
            yield

    def __str__(self) -> str:
        return f"{self.device.type}, {self.precision}"


def choose_hardware(settings: HardwareSettings) -> Hardware:
    """With `auto`, it warns of a GPU that it has to pass over."""
    device = "cpu" if settings.device == "cpu" else _choose_device(settings.device)
    precision = _best_precision(device) if settings.precision == "auto" else settings.precision
    return Hardware(torch.device(device), precision)


def _choose_device(wanted: str) -> str:
    problem = gpu_problem()
    usable = {
        "cuda": torch.cuda.is_available() and problem is None,
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    available = [name for name, is_usable in usable.items() if is_usable]
    if wanted == "auto":
        if problem:
            _warn_once(f"{problem} Models run on the CPU until then.")
        return available[0]
    if wanted not in available:
        advice = problem or "Install the device's driver."
        raise MetasenseError(
            f"hardware.device is {wanted}, but torch can use only {', '.join(available)}. "
            f"{advice} Otherwise, set hardware.device to auto."
        )
    return wanted


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def _best_precision(device: str) -> str:
    """A GPU gets 16 bits, for its memory's sake. On a CPU, emulated ones are slower than fp32."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device == "mps":
        macos = platform.mac_ver()[0].partition(".")[0]
        return "bf16" if int(macos or 0) >= 14 else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def gpu_problem() -> str | None:
    """Why torch cannot use this machine's GPU, and what to do. None if it can, or there is none."""
    if torch.cuda.is_available():
        return _missing_kernels()
    if platform.system() == "Darwin" and platform.machine() == "arm64":
        if torch.backends.mps.is_available():
            return None
        return f"torch {torch.__version__} cannot use this Mac's GPU. Update macOS."
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (gpu := _nvidia_gpu()):
        return None
    name, driver = gpu
    opening = f"torch {torch.__version__} cannot use the {name}"
    if torch.version.cuda is None:
        return f"{opening}: it was built without CUDA. Install another build: {_OTHER_BUILDS}."
    oldest = _OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if driver < oldest:
        return (
            f"{opening}: CUDA {torch.version.cuda} needs driver {oldest} or later, and this is "
            f"{driver}. Update the driver, or install a torch for an older CUDA: {_OTHER_BUILDS}."
        )
    return f"{opening}. Check CUDA_VISIBLE_DEVICES, and that driver {driver} is wholly installed."


def _missing_kernels() -> str | None:
    """torch calls a GPU available even if it has no code for it. The first operation then fails."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # as for ROCm
        return None
    capability = torch.cuda.get_device_capability()
    for kind, major, minor in built:
        # Machine code (sm) serves its own generation. PTX (compute) serves later ones too.
        is_related = kind == "compute" or int(major) == capability[0]
        if is_related and (int(major), int(minor)) <= capability:
            return None
    return (
        f"torch {torch.__version__} cannot use the {torch.cuda.get_device_name()}: it has no code "
        f"for compute capability {capability[0]}.{capability[1]}. Install a build that has: "
        f"{_OTHER_BUILDS}."
    )


def _nvidia_gpu() -> tuple[str, int] | None:
    """The first one's name, and the major version of its driver."""
    command = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.match(r"(.+), (\d+)\.", listed)
    return (found[1], int(found[2])) if found else None


def is_out_of_memory(error: BaseException | None) -> bool:
    """On any device, and however the error was wrapped."""
    while error is not None:
        if isinstance(error, MemoryError | torch.OutOfMemoryError):
            return True
        if isinstance(error, RuntimeError | OSError) and _OUT_OF_MEMORY.search(str(error)):
            return True
        error = error.__cause__
    return False


@contextmanager
def memory_advice(task: str, advice: str) -> Iterator[None]:
    """Report a lack of memory with what to lower. Of nested blocks, the outermost speaks."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise MetasenseError(f"Out of memory while {task}. {advice}") from error
