"""List the OpenCL devices, and pick those that Stan may run on."""

import json
import logging
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.files import cache_dir, write_text
from metasense.stan import opencl_probe
from metasense.stan.settings import SamplerSettings
from metasense.stan.toolchain import find_toolchain, pocl_vendors

_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
_NVIDIA_DRIVER = "libnvidia-opencl.so.1"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    loader: str
    vendors: str
    vendors_platform: int  # the platform's number under that loader and OCL_ICD_VENDORS
    platform: int  # its number for users, counted over all folders of vendors
    index: int
    name: str
    is_gpu: bool
    has_float64: bool

    def environment(self) -> dict[str, object]:
        """What sends a fused likelihood to this device; stan/type2/device.hpp reads it."""
        return {
            "OCL_ICD_VENDORS": self.vendors,
            "METASENSE_OPENCL_LOADER": self.loader,
            "METASENSE_OPENCL_PLATFORM": self.vendors_platform,
            "METASENSE_OPENCL_DEVICE": self.index,
        }


def place_name(device: Device | None) -> str:
    return f"OpenCL, {device.name}" if device else "cpu"


def list_devices() -> list[Device]:
    chosen = os.environ.get("OCL_ICD_VENDORS")
    devices: list[Device] = []
    for vendors in [chosen] if chosen else _vendor_folders():
        devices += _devices_under(vendors, devices[-1].platform + 1 if devices else 0)
    return devices


def _vendor_folders() -> list[str]:
    folders = _SYSTEM_VENDORS, _unlisted_nvidia_vendor(), pocl_vendors()
    return [str(folder) for folder in folders if folder and folder.is_dir()]


def _unlisted_nvidia_vendor() -> Path | None:
    """A container often has NVIDIA's driver without the file that tells the loader of it."""
    if sys.platform != "linux" or not shutil.which("nvidia-smi"):
        return None
    if any("nvidia" in file.name.lower() for file in _SYSTEM_VENDORS.glob("*.icd")):
        return None
    file = cache_dir() / "opencl-vendors" / "nvidia.icd"
    if not file.exists():
        write_text(file, f"{_NVIDIA_DRIVER}\n")
    return file.parent


def usable_devices(settings: SamplerSettings) -> list[Device]:
    """The devices that the settings allow, GPUs first. Raises where they demand one in vain."""
    if settings.backend == "cpu":
        return []
    named = {"platform": settings.platform, "device": settings.device}
    wanted = ", ".join(f"{name} {number}" for name, number in named.items() if number is not None)
    usable = [
        device
        for device in list_devices()
        if device.has_float64
        and settings.platform in (None, device.platform)
        and settings.device in (None, device.index)
    ]
    if not usable and (wanted or settings.backend == "opencl"):
        raise MetasenseError(
            f"There is no OpenCL device with double precision{wanted and ' at '}{wanted}. "
            "`metasense doctor` lists the devices. Install your GPU's OpenCL driver "
            "(OCL_ICD_VENDORS names the folder of its .icd file), run `metasense setup --pocl` "
            "for a CPU device, or set the backend to cpu."
        )
    return sorted(usable, key=lambda device: not device.is_gpu)


def _devices_under(vendors: str, first_platform: int) -> list[Device]:
    toolchain = find_toolchain()
    prefix = toolchain.conda_prefix if toolchain else None
    bundled = next(prefix.glob("lib/libOpenCL.so.1"), None) if prefix else None
    loader = str(bundled or "libOpenCL.so.1")
    try:
        probe = subprocess.run(
            [sys.executable, "-I", opencl_probe.__file__, loader],
            env={**os.environ, "OCL_ICD_VENDORS": vendors},
            capture_output=True,
            check=True,
            timeout=60,
        )
    except subprocess.SubprocessError:
        log.warning("The OpenCL drivers in %s did not load.", vendors)
        return []
    return [
        Device(loader, vendors, platform=first_platform + found["vendors_platform"], **found)
        for found in json.loads(probe.stdout)
    ]
