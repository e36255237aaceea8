"""Compile Stan programs once for each source and CmdStan."""

import hashlib
import logging
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cmdstanpy
from cmdstanpy.utils.cmdstan import make_command
from filelock import FileLock

from metasense.errors import MetasenseError
from metasense.files import atomic, cache_dir, shipped, write_bytes
from metasense.stan.conda_forge import Prefix
from metasense.stan.opencl import Device
from metasense.stan.toolchain import Toolchain, ensure_toolchain, executable_name

# The folders that a program includes. The last has the likelihood.hpp of its external functions.
_FOLDERS = {"trial_level": ("type2", "trials")}
_USUAL_FOLDERS = ("type2",)
# The doctor's pack names its compiled programs here, and then needs no CmdStan.
PROGRAMS_VARIABLE = "METASENSE_STAN_PROGRAMS"
log = logging.getLogger(__name__)
# Without a handler, cmdstanpy prints each proposal that warm-up rejects. Our diagnostics say more.
logging.getLogger("cmdstanpy").addHandler(logging.NullHandler())


def load_model(program: str, device: Device | None = None) -> cmdstanpy.CmdStanModel:
    """The program, with its fused likelihood on `device` or else on the CPU."""
    if folder := os.environ.get(PROGRAMS_VARIABLE):
        executable = Path(folder) / program
    else:
        executable = _compiled(program)
    return cmdstanpy.CmdStanModel(exe_file=_launcher(executable, device) if device else executable)


def _compiled(program: str) -> Path:
    toolchain = ensure_toolchain()
    cmdstanpy.set_cmdstan_path(str(toolchain.cmdstan))
    source = shipped("stan") / f"{program}.stan"
    included = [file for folder in _folders(source) for file in sorted(folder.iterdir())]
    texts = [file.read_bytes() for file in (source, *included)]
    digest = hashlib.sha256(b"".join(texts) + bytes(toolchain.cmdstan)).hexdigest()[:16]
    executable = cache_dir() / "models" / digest / executable_name(program)
    if not executable.exists():
        # Builds share object files inside CmdStan's folder.
        with FileLock(cache_dir() / "compile.lock"):
            if not executable.exists():
                _compile(source, executable, toolchain)
    return executable


def _folders(source: Path) -> list[Path]:
    return [source.parent / name for name in _FOLDERS.get(source.stem, _USUAL_FOLDERS)]


def _compile(source: Path, executable: Path, toolchain: Toolchain) -> None:
    log.info("Compiling %s; this happens once.", source.name)
    with atomic(executable.parent) as folder:
        for included in _folders(source):
            shutil.copytree(included, folder / included.name)
        shutil.copyfile(source, folder / source.name)
        place = _path_for_make(folder, toolchain)
        done = _make(
            toolchain,
            f"STANCFLAGS+=--allow-undefined --include-paths={place}",
            f"STANCFLAGS+=--filename-in-msg={source.name}",
            f"USER_HEADER={place}/{_folders(source)[-1].name}/likelihood.hpp",
            f"{place}/{executable.name}",
        )
        if done.returncode:
            report = cache_dir() / "compile.log"
            write_bytes(report, done.stdout)
            raise MetasenseError(
                f"{source} did not compile with the CmdStan in {toolchain.cmdstan}. "
                f"The compiler's output is in {report}."
            )
        if prefix := toolchain.conda_prefix:
            for library in Prefix(prefix).runtime_libraries():
                shutil.copyfile(library, folder / library.name)


def _path_for_make(folder: Path, toolchain: Toolchain) -> str:
    """make splits paths at spaces. Seen from CmdStan's folder, ours leaves out the user's name."""
    if folder.drive == toolchain.cmdstan.drive:
        folder = Path(os.path.relpath(folder, toolchain.cmdstan.resolve()))
    if " " in str(folder):
        raise MetasenseError(
            f"The CmdStan in {toolchain.cmdstan} cannot compile in {cache_dir()}, which has a "
            "space. Unset CMDSTAN, or set METASENSE_CACHE_DIR to a folder without one."
        )
    return folder.as_posix()


def _make(toolchain: Toolchain, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Not through cmdstanpy, which refuses a header whose full path has a space."""
    name, settings = "make", []
    if not toolchain.conda_prefix:
        name = make_command()  # on Windows, this puts RTools on PATH
    elif sys.platform != "win32":
        settings = ["TBB_INC=../../include"]  # conda-forge's own setting is a full path
    environment = os.environ | toolchain.build_environment()
    if not (make := shutil.which(name, path=environment.get("PATH"))):
        raise MetasenseError(
            f"The CmdStan in {toolchain.cmdstan} needs {name}, which is not on PATH. Install it, "
            "or unset CMDSTAN and metasense installs both."
        )
    return subprocess.run(
        [make, *settings, *arguments],
        cwd=toolchain.cmdstan,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def _launcher(executable: Path, device: Device) -> Path:
    """cmdstanpy cannot give one run its own environment, so a script does."""
    variables = [f"{name}={value}" for name, value in device.environment().items()]
    script = f'#!/bin/sh\nexec env {shlex.join([*variables, str(executable)])} "$@"\n'
    path = executable.parent / hashlib.sha256(script.encode()).hexdigest()[:16] / executable.name
    if not path.exists():
        with atomic(path) as draft:
            draft.write_text(script, encoding="utf-8")
            draft.chmod(0o755)
    return path
