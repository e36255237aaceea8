"""`metasense doctor`"""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from metasense.datasets.data_files import local_data_sets
from metasense.errors import MetasenseError, missing_extra
from metasense.files import strict_json
from metasense.selftest import table
from metasense.selftest.machine import describe_machine
from metasense.selftest.parts import run_parts
from metasense.settings import HardwareSettings
from metasense.stan.opencl import list_devices
from metasense.stan.toolchain import find_toolchain


def run(arguments: Namespace) -> None:
    if arguments.test:
        _test(as_json=arguments.json)
    elif arguments.json:
        raise MetasenseError("--json goes with --test.")
    else:
        _show_set_up()


def _test(*, as_json: bool) -> None:
    machine = describe_machine()
    # Rows show as they come, so that a run cut short has still told something.
    show = partial(print, sep="\n", flush=True, file=sys.stderr if as_json else sys.stdout)
    show(*table.machine_lines(machine), "", table.HEADER)
    results = []
    for result in run_parts():
        results.append(result)
        show(table.result_line(result))
    show("", table.summary_line(machine, results))
    failed = dict.fromkeys(result.check for result in results if result.status == "failed")
    if as_json:
        checks = [asdict(result) for result in results]
        print(strict_json({"passed": not failed, "machine": machine, "checks": checks}))
    if failed:
        raise MetasenseError(f"These checks failed: {'; '.join(failed)}.")


def _show_set_up() -> None:
    checks: dict[str, Callable[[], list[str]]] = {
        "CmdStan": _cmdstan,
        "OpenCL devices": _opencl,
        "torch device": _torch,
        "Data sources": _data,
    }
    for title, check in checks.items():
        try:
            lines = check()
        except ModuleNotFoundError as error:
            lines = [str(missing_extra(error))]
        except MetasenseError as error:
            lines = [str(error)]
        print(title, *lines, sep="\n  ")


def _cmdstan() -> list[str]:
    toolchain = find_toolchain()
    return [str(toolchain.cmdstan) if toolchain else "not installed; run `metasense setup`"]


def _opencl() -> list[str]:
    return [
        f"platform {device.platform}, device {device.index}: {device.name} "
        f"({'GPU' if device.is_gpu else 'not a GPU'}"
        f"{'' if device.has_float64 else '; unusable, since it lacks double precision'})"
        for device in list_devices()
    ] or ["none, so Stan runs on the CPU"]


def _torch() -> list[str]:
    from metasense.hardware import choose_hardware, gpu_problem

    if problem := gpu_problem():
        return [str(choose_hardware(HardwareSettings(device="cpu"))), problem]
    return [str(choose_hardware(HardwareSettings()))]


def _data() -> list[str]:
    folder = os.environ.get("METASENSE_DATA_DIR")
    return [
        f"{name}: {folder if is_local else 'downloaded when first needed'}"
        for name, is_local in local_data_sets().items()
    ]
