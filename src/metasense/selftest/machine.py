"""What the figures were measured on."""

import os
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from metasense.errors import MetasenseError
from metasense.stan.opencl import list_devices


def describe_machine() -> dict[str, Any]:
    """`torch_gpu` is None where torch has no GPU that it can use."""
    machine: dict[str, Any] = {
        "system": f"{platform.system()} {platform.machine()}",
        "cores": os.cpu_count(),
        "versions": {"python": platform.python_version()},
        "opencl": [],
        "torch_gpu": None,
    }
    for package in ("torch", "transformers", "peft"):
        with suppress(PackageNotFoundError):
            machine["versions"][package] = version(package)
    # The parts report these errors themselves.
    with suppress(MetasenseError, OSError):
        machine["opencl"] = [
            {"id": f"{found.platform}:{found.index}", "name": found.name, "is_gpu": found.is_gpu}
            for found in list_devices()
            if found.has_float64
        ]
    with suppress(ImportError, OSError, RuntimeError):
        from metasense.selftest.torch_targets import describe_torch

        machine |= describe_torch()
    return machine
