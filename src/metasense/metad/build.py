"""Compile Stan programs once for each source, CmdStan and backend."""

import hashlib
import logging
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cmdstanpy
from filelock import FileLock

from metasense.errors import MetasenseError
from metasense.files import atomic, write_text
from metasense.metad.opencl import Device
from metasense.metad.toolchain import Toolchain, cache_dir, ensure_toolchain

log = logging.getLogger(__name__)


def stan_source(program: str) -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "stan"
    return (in_wheel if in_wheel.is_dir() else package.parents[1] / "stan") / f"{program}.stan"


def load_model(program: str, device: Device | None) -> cmdstanpy.CmdStanModel:
    """The program built for `device`, or for the CPU: an OpenCL build aborts without a device."""
    toolchain = ensure_toolchain()
    cmdstanpy.set_cmdstan_path(str(toolchain.cmdstan))
    source = stan_source(program)
    digest = hashlib.sha256(source.read_bytes() + bytes(toolchain.cmdstan)).hexdigest()[:16]
    executable = cache_dir() / "models" / f"{digest}-{'opencl' if device else 'cpu'}" / program
    if not executable.exists():
        # Builds share object files inside CmdStan's folder.
        with FileLock(cache_dir() / "compile.lock"):
            if not executable.exists():
                _compile(source, executable, toolchain, opencl=device is not None)
    return cmdstanpy.CmdStanModel(exe_file=_launcher(executable, device) if device else executable)


def _compile(source: Path, executable: Path, toolchain: Toolchain, *, opencl: bool) -> None:
    log.info("Compiling %s%s; this happens once.", source.name, " for OpenCL" if opencl else "")
    with atomic(executable.parent) as folder, _environment(toolchain.build_environment()):
        folder.mkdir()
        try:
            cmdstanpy.compile_stan_file(
                shutil.copy(source, folder),
                # STAN_OPENCL alone links OpenCL and offloads nothing.
                stanc_options={"use-opencl": True} if opencl else {},
                cpp_options={"STAN_OPENCL": True} if opencl else {},
            )
        except (ValueError, RuntimeError) as error:
            report = cache_dir() / "compile.log"
            write_text(report, str(error))
            raise MetasenseError(
                f"{source} did not compile with the CmdStan in {toolchain.cmdstan}. "
                f"The compiler's output is in {report}."
            ) from error


def _launcher(executable: Path, device: Device) -> Path:
    """cmdstanpy cannot pass CmdStan's `opencl` argument, so a script adds it."""
    script = (
        "#!/bin/sh\n"
        f"export OCL_ICD_VENDORS={shlex.quote(device.vendors)}\n"
        f'[ "$1" = info ] || set -- "$@" opencl platform={device.platform} device={device.index}\n'
        f'exec {shlex.quote(str(executable))} "$@"\n'
    )
    path = executable.parent / hashlib.sha256(script.encode()).hexdigest()[:16] / executable.name
    if not path.exists():
        with atomic(path) as draft:
            draft.write_text(script, encoding="utf-8")
            draft.chmod(0o755)
    return path


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
