"""Choose the OpenCL device that Stan runs on."""

import json
import logging
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from metasense.errors import MetasenseError
from metasense.metad import opencl_probe
from metasense.metad.settings import Backend
from metasense.metad.toolchain import find_toolchain, pocl_vendors

_SYSTEM_VENDORS = Path("/etc/OpenCL/vendors")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Device:
    vendors: str  # the OCL_ICD_VENDORS under which `platform` and `index` hold
    platform: int
    index: int
    name: str
    is_gpu: bool
    has_float64: bool


def list_devices() -> list[Device]:
    if chosen := os.environ.get("OCL_ICD_VENDORS"):
        return _devices_under(chosen)
    folders = [folder for folder in (_SYSTEM_VENDORS, pocl_vendors()) if folder and folder.is_dir()]
    return [device for folder in folders for device in _devices_under(str(folder))]


def choose_device(backend: Backend) -> Device | None:
    """The device for this backend, or None for the CPU build."""
    if backend == "cpu":
        return None
    usable = [device for device in list_devices() if device.has_float64]
    gpu = next((device for device in usable if device.is_gpu), None)
    if gpu or backend == "auto":
        return gpu
    if not usable:
        raise MetasenseError(
            "metad.backend is opencl, but no OpenCL device with double precision was found. "
            "Install your GPU's OpenCL driver (OCL_ICD_VENDORS names the folder of its .icd file), "
            "run `metasense setup --pocl` for a CPU device, or set metad.backend to cpu or auto."
        )
    return usable[0]


def _devices_under(vendors: str) -> list[Device]:
    # Ask the loader that Stan links to, since another may number the platforms differently.
    toolchain = find_toolchain()
    prefix = toolchain.conda_prefix if toolchain else None
    bundled = next(prefix.glob("lib/libOpenCL.so.1"), None) if prefix else None
    try:
        probe = subprocess.run(
            [sys.executable, "-I", opencl_probe.__file__, str(bundled or "libOpenCL.so.1")],
            env={**os.environ, "OCL_ICD_VENDORS": vendors},
            capture_output=True,
            check=True,
            timeout=60,
        )
    except subprocess.SubprocessError:
        log.warning("The OpenCL drivers in %s did not load.", vendors)
        return []
    return [Device(vendors, **device) for device in json.loads(probe.stdout)]
