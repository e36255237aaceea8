"""Install conda-forge's packages without conda, and find their programs on each system."""

import asyncio
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from metasense.errors import MetasenseError, first_line
from metasense.files import cache_dir, write_bytes

INSTALLED = ".installed"
NEEDS_XCODE = "Install Apple's command line tools: xcode-select --install"
# A compiler's name says what it compiles for.
_COMPILERS = ("*-conda-linux-gnu-c++", "*-apple-darwin*-clang++", "*-w64-mingw32-g++.exe")
# What a program that MinGW compiled loads when it starts.
_WINDOWS_RUNTIME = ("libgcc_s*.dll", "libstdc++*.dll", "libwinpthread*.dll", "tbb.dll")


@dataclass(frozen=True)
class Prefix:
    """The folder of a conda environment."""

    folder: Path

    @property
    def programs(self) -> Path:
        return self.folder / ("Library/bin" if sys.platform == "win32" else "bin")

    @property
    def is_installed(self) -> bool:
        return (self.folder / INSTALLED).exists()

    def compiler(self) -> Path | None:
        """Its C++ compiler."""
        return next((found for name in _COMPILERS for found in self.programs.glob(name)), None)

    def runtime_libraries(self) -> list[Path]:
        """Those that must lie beside a compiled program. Only Windows has any."""
        return [found for name in _WINDOWS_RUNTIME for found in self.programs.glob(name)]

    def variables(self) -> dict[str, str]:
        """The part of `conda activate` that its compiler and make need."""
        folders = [self.programs]
        if sys.platform == "win32":
            folders.append(self.folder / "Library/usr/bin")  # make, sh and sed
        variables = {"PATH": os.pathsep.join([*map(str, folders), *os.get_exec_path()])}
        if compiler := self.compiler():
            # Not its path, which make would split at a space.
            variables["CXX"] = compiler.name
        if sys.platform == "darwin":
            variables["SDKROOT"] = os.environ.get("SDKROOT") or _apple_sdk()
        return variables

    def install(self, specs: list[str]) -> None:
        """Replace whatever is in the folder with these packages."""
        # A prefix cannot be moved, so it is built in place and marked when whole.
        shutil.rmtree(self.folder, ignore_errors=True)
        loop = asyncio.new_event_loop()
        task = loop.create_task(_install(specs, self.folder))
        # In a notebook, this thread already runs a loop and cannot run another.
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(loop.run_until_complete, task).result()
            except Exception as error:  # rattler's errors share no base class
                raise MetasenseError(
                    f"Could not install {specs[0]} from conda-forge: {first_line(error)}."
                ) from error
            finally:
                loop.call_soon_threadsafe(task.cancel)  # for Ctrl-C, which only this thread gets
                pool.submit(loop.close)
        self._escape_spaces()
        (self.folder / INSTALLED).touch()

    def _escape_spaces(self) -> None:
        """conda-forge writes the folder into GCC's settings, where a space would split it."""
        folder = os.fsencode(self.folder.as_posix())
        for specs in self.programs.parent.glob("lib/gcc/*/*/specs"):
            write_bytes(specs, specs.read_bytes().replace(folder, folder.replace(b" ", rb"\ ")))


def platform_name() -> str:
    """conda's name for this system, such as `linux-64`."""
    import rattler

    return str(rattler.Subdir.current())


async def _install(specs: list[str], folder: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, folder, cache_dir() / "packages", show_progress=False)


def _apple_sdk() -> str:
    """The system's headers, which only Apple may distribute."""
    asked = subprocess.run(["xcrun", "--show-sdk-path"], capture_output=True, encoding="utf-8")
    if asked.returncode:
        raise MetasenseError(f"Compiling needs the macOS SDK. {NEEDS_XCODE}")
    return asked.stdout.strip()
