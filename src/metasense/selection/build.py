"""Compile the policies on first use, once for each version of their source."""

import hashlib
import logging
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from metasense.errors import MetasenseError
from metasense.files import atomic, cache_dir
from metasense.stan.conda_forge import NEEDS_XCODE
from metasense.stan.toolchain import ensure_compiler

CORE = Path(__file__).with_name("core")
# Without fused multiply-adds, processors that have them choose as the others do.
_FLAGS = ["-std=c++17", "-O3", "-ffp-contract=off", "-fno-math-errno", "-shared"]
_SUFFIXES = {"win32": ".dll", "darwin": ".dylib"}
log = logging.getLogger(__name__)


def compiled_core() -> Path:
    """The library built from today's source, in the cache folder."""
    flags = compiler_flags(sys.platform)
    digest = hashlib.sha256(repr([flags, platform.machine(), platform.libc_ver()]).encode())
    for source in sorted(CORE.rglob("*.?pp")):
        digest.update(source.read_bytes())
    name = f"selection-{digest.hexdigest()[:16]}{_SUFFIXES.get(sys.platform, '.so')}"
    try:
        if not (library := cache_dir() / name).exists():
            with FileLock(library.with_suffix(".lock")):
                if not library.exists():
                    _compile(library, flags)
    except OSError as error:
        raise MetasenseError(
            f"Selection could not be compiled. {error.filename or name}: {error.strerror}. "
            "Set METASENSE_CACHE_DIR to a folder that you can write to."
        ) from error
    return library


def compiler_flags(system: str) -> list[str]:
    """`system` is a value of `sys.platform`."""
    if system == "win32":
        # Python does not look on PATH for the DLLs that a library needs, so ours needs none.
        return [*_FLAGS, "-D_USE_MATH_DEFINES", "-static"]
    if system == "darwin":
        # An Intel Python also runs on Apple Silicon, and loads only Intel libraries.
        return [*_FLAGS, "-arch", platform.machine()]
    return [*_FLAGS, "-fPIC"]


def _compile(library: Path, flags: list[str]) -> None:
    compiler, variables = _compiler()
    log.info("Compiling the selection policies, once.")
    advice = NEEDS_XCODE if sys.platform == "darwin" else "Set CXX to a 64-bit C++17 compiler."
    with atomic(library) as draft:
        done = subprocess.run(
            [*compiler, *flags, str(CORE / "api.cpp"), "-o", draft.name],
            cwd=draft.parent,
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if done.returncode:
            cause = next((line for line in done.stderr.splitlines() if "error" in line), "")
            raise MetasenseError(
                f"{compiler[0]} could not compile the selection policies. {cause}\n{advice}"
            )


def _compiler() -> tuple[list[str], dict[str, str]]:
    """Its command, and the variables that it needs. A Mac's g++ is Apple's clang."""
    for name in (os.environ.get("CXX"), "g++", "clang++"):
        if name and (found := shutil.which(name)):
            return [str(Path(found).absolute())], {}
    try:
        prefix = ensure_compiler()
    except MetasenseError as error:
        raise MetasenseError(
            f"Selection needs a C++17 compiler. {error} Install g++, or set CXX."
        ) from error
    # Python may have loaded an older C++ library than this compiler's.
    return [str(prefix.compiler()), "-static-libstdc++"], prefix.variables()
