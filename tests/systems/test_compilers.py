"""Our C++ under the compilers of Windows and macOS, as far as Linux has them."""

import re
import shutil
import subprocess

import pytest

from metasense.files import shipped
from metasense.selection.bindings import _SIGNATURES
from metasense.selection.build import CORE, compiler_flags
from metasense.stan.toolchain import ensure_toolchain

pytestmark = pytest.mark.slow
MINGW = "x86_64-w64-mingw32-g++-posix"
# Debian's packages. libc++ is the C++ library of macOS.
PACKAGES = {MINGW: "g++-mingw-w64-x86-64-posix", "clang++": "clang and libc++-dev"}


def compile_with(compiler, *arguments):
    if not shutil.which(compiler):
        pytest.skip(f"needs {PACKAGES[compiler]}")
    done = subprocess.run([compiler, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_dll_exports_what_python_calls_and_needs_only_windows_itself(tmp_path):
    compile_with(MINGW, *compiler_flags("win32"), CORE / "api.cpp", "-o", tmp_path / "core.dll")
    command = ["x86_64-w64-mingw32-objdump", "--private-headers", tmp_path / "core.dll"]
    headers = subprocess.check_output(command, text=True)
    exported = headers.partition("[Ordinal/Name Pointer] Table")[2].partition("\n\n")[0]
    assert set(re.findall(r"(\w+)$", exported, re.MULTILINE)) >= set(_SIGNATURES)
    assert set(re.findall(r"DLL Name: (\S+)", headers)) == {"KERNEL32.dll", "msvcrt.dll"}


def test_clang_takes_the_policies():
    compile_with("clang++", "-std=c++17", "-stdlib=libc++", "-fsyntax-only", CORE / "api.cpp")


def likelihoods_as_assembly(folder, *compiler):
    """Both, without Stan's own headers, which take minutes."""
    (opencl,) = ensure_toolchain().cmdstan.glob("stan/lib/stan_math/lib/opencl*")
    (folder / "both.cpp").write_text(
        '#include "trials/packed.hpp"\n'
        "auto counts = type2::run_on_host;\n"
        "auto single_trials = trials::work_on_host;\n"
    )
    flags = ["-std=c++17", "-O1", "-S", "-I", opencl, "-I", shipped("stan")]
    compile_with(*compiler, *flags, folder / "both.cpp", "-o", folder / "both.s")
    return (folder / "both.s").read_text()


def test_mingw_takes_the_likelihoods_and_uses_no_register_that_it_cannot_align(tmp_path):
    assembly = likelihoods_as_assembly(tmp_path, MINGW)
    assert "%xmm" in assembly
    assert "%ymm" not in assembly


def test_clang_takes_the_likelihoods(tmp_path):
    assert "work_on_host" in likelihoods_as_assembly(tmp_path, "clang++", "-stdlib=libc++")
