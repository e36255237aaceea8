"""Find or install CmdStan, a C++ compiler and PoCL, without root."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from metasense.errors import MetasenseError
from metasense.files import cache_dir
from metasense.stan.conda_forge import INSTALLED, Prefix, platform_name

CMDSTAN_VERSION = "2.39.0"
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path

    @property
    def conda_prefix(self) -> Path | None:
        """The conda environment whose package this CmdStan is, if it is one."""
        for folder in self.cmdstan.parents:
            if Prefix(folder).programs == self.cmdstan.parent and (folder / "conda-meta").is_dir():
                return folder
        return None

    def build_environment(self) -> dict[str, str]:
        """conda-forge's CmdStan links only with conda-forge's compiler."""
        opencl_headers = self.cmdstan.glob("stan/lib/stan_math/lib/opencl*")
        environment = {"CPLUS_INCLUDE_PATH": os.pathsep.join(map(str, opencl_headers))}
        if sys.platform == "linux":
            environment["LDLIBS"] = "-ldl"
        if prefix := self.conda_prefix:
            environment |= Prefix(prefix).variables()
        return environment


def executable_name(program: str) -> str:
    return f"{program}.exe" if sys.platform == "win32" else program


def find_toolchain() -> Toolchain | None:
    if chosen := os.environ.get("CMDSTAN"):
        if not (Path(chosen) / "bin" / executable_name("stanc")).exists():
            raise MetasenseError(
                f"CMDSTAN is {chosen}, which has no bin/stanc. Point it at a built CmdStan, "
                "or unset it and metasense installs one."
            )
        return Toolchain(Path(chosen).resolve())
    if _cmdstan_prefix().is_installed:
        return Toolchain(_cmdstan_prefix().programs / "cmdstan")
    if (_source_build() / INSTALLED).exists():
        return Toolchain(_source_build())
    return None


def ensure_toolchain() -> Toolchain:
    """Use `CMDSTAN`, else conda-forge's build, else build CmdStan's release from source."""
    with FileLock(cache_dir() / "install.lock"):
        if toolchain := find_toolchain():
            return toolchain
        log.info("Installing CmdStan %s into %s", CMDSTAN_VERSION, cache_dir())
        specs = [f"cmdstan =={CMDSTAN_VERSION}"]
        if sys.platform == "linux":
            specs.append("ocl-icd")  # the OpenCL loader, which exists for no other system
        try:
            _cmdstan_prefix().install(specs)
        except MetasenseError as error:
            log.warning("%s Building CmdStan from source instead.", error)
            _install_from_source()
    return ensure_toolchain()


def ensure_compiler() -> Prefix:
    """An environment with conda-forge's g++: CmdStan's if that is here, else one for g++ alone."""
    with FileLock(cache_dir() / "install.lock"):
        if _cmdstan_prefix().is_installed:
            return _cmdstan_prefix()
        prefix = Prefix(cache_dir() / "compiler")
        if not prefix.is_installed:
            log.info("Installing a C++ compiler into %s", cache_dir())
            prefix.install([f"gxx_{platform_name()}"])
        return prefix


def pocl_vendors() -> Path | None:
    """The folder that tells the OpenCL loader about our PoCL, once that is installed."""
    prefix = _pocl_prefix()
    return prefix.folder / "etc" / "OpenCL" / "vendors" if prefix.is_installed else None


def ensure_pocl() -> None:
    with FileLock(cache_dir() / "install.lock"):
        if pocl_vendors() is None:
            log.info("Installing PoCL into %s", cache_dir())
            _pocl_prefix().install(["pocl-cpu >=7"])


def _cmdstan_prefix() -> Prefix:
    return Prefix(cache_dir() / f"conda-cmdstan-{CMDSTAN_VERSION}")


def _pocl_prefix() -> Prefix:
    return Prefix(cache_dir() / "pocl")


def _source_build() -> Path:
    return cache_dir() / f"cmdstan-{CMDSTAN_VERSION}"


def _install_from_source() -> None:
    import cmdstanpy

    if not cmdstanpy.install_cmdstan(CMDSTAN_VERSION, dir=str(cache_dir()), overwrite=True):
        raise MetasenseError(
            "Could not install CmdStan from conda-forge or from GitHub. Check the network, "
            "or install CmdStan 2.37 or later yourself and set CMDSTAN to its folder."
        )
    (_source_build() / INSTALLED).touch()
