"""Finding and installing compilers: in a notebook, in any folder, and on other systems."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import rattler

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.files import cache_dir
from metasense.metad.settings import MetadSettings
from metasense.metad.windows.stan_fit import fit_windows
from metasense.selection import bindings, build
from metasense.stan import toolchain
from metasense.stan.conda_forge import Prefix

from helpers import mirror_stream
from import_graph import ROOT


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A new one, in the home of a user whose name has a space."""
    folder = tmp_path / "Zoë Doe" / "cache"
    folder.mkdir(parents=True)
    (cache_dir() / "packages").mkdir(exist_ok=True)
    (folder / "packages").symlink_to(cache_dir() / "packages")
    monkeypatch.setenv("METASENSE_CACHE_DIR", str(folder))
    for name in ("CMDSTAN", "CXX", "SDKROOT"):
        monkeypatch.setenv(name, "")
    bindings.core.cache_clear()
    yield folder
    bindings.core.cache_clear()
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)


def in_a_notebook(cell):
    """A kernel runs each cell inside an event loop."""

    async def run():
        return cell()

    return asyncio.run(run())


def add_program(path, script=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.slow
def test_a_first_bayesian_fit_installs_and_compiles_in_a_notebook(cache):
    settings = MetadSettings(backend="cpu", chains=2, warmup=200, draws=200)
    windows = in_a_notebook(lambda: fit_windows(mirror_stream([0.2, 3], 101), settings))
    assert windows["meta_d"][0] < windows["meta_d"][1]
    assert toolchain.find_toolchain().conda_prefix.parent == cache


@pytest.mark.slow
def test_selection_installs_a_compiler_and_no_cmdstan(cache, no_compiler):
    library = in_a_notebook(build.compiled_core)
    script = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).replay.__name__)"
    assert subprocess.check_output([sys.executable, "-c", script, library]) == b"replay\n"
    assert toolchain.find_toolchain() is None


@pytest.mark.parametrize("fault", ["no compiler", "cache is a file"])
def test_the_report_goes_on_without_selection(cache, no_compiler, fault, monkeypatch, tmp_path):
    async def offline(*_, **__):
        raise ConnectionError("the network is down")

    monkeypatch.setattr(rattler, "solve", offline)
    if fault == "cache is a file":
        monkeypatch.setenv("METASENSE_CACHE_DIR", __file__)
    page = tmp_path / "report.html"
    assert main(["report", str(ROOT / "examples/answers.csv"), "--out", str(page)]) == 0
    cause = "the network is down" if fault == "no compiler" else "Set METASENSE_CACHE_DIR"
    assert cause in page.read_text(encoding="utf-8")


def test_a_library_that_does_not_load_is_named(cache, monkeypatch):
    monkeypatch.setattr(build, "_compile", lambda library, _: library.write_text("damaged"))
    with pytest.raises(MetasenseError, match=r"did not load.* Delete .*selection-"):
        bindings.core()


# Where the recipes of conda-forge put CmdStan, make and the compiler.
@pytest.mark.parametrize(
    ("system", "programs", "make", "compiler"),
    [
        ("linux", "bin", "bin/make", "aarch64-conda-linux-gnu-c++"),
        ("darwin", "bin", "bin/make", "arm64-apple-darwin20.0.0-clang++"),
        ("win32", "Library/bin", "Library/usr/bin/make.exe", "x86_64-w64-mingw32-g++.exe"),
    ],
)
def test_each_system_gets_its_own_packages_and_programs(
    cache, monkeypatch, system, programs, make, compiler
):
    asked = []

    def install(prefix, specs):
        asked.extend(specs)
        stanc = "stanc.exe" if system == "win32" else "stanc"
        for name in (f"{programs}/cmdstan/bin/{stanc}", f"{programs}/{compiler}", make):
            add_program(prefix.folder / name)
        (prefix.folder / "conda-meta").mkdir()
        (prefix.folder / ".installed").touch()

    add_program(cache / "xcrun", "echo /the/sdk")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(cache))
        patch.setattr(Prefix, "install", install)
        patch.setattr(sys, "platform", system)
        found = toolchain.ensure_toolchain()
        patch.setenv("CMDSTAN", str(found.cmdstan))  # as cmdstanpy does
        assert toolchain.find_toolchain() == found
        variables, prefix = found.build_environment(), found.conda_prefix
    assert ("ocl-icd" in asked) == ("LDLIBS" in variables) == (system == "linux")
    assert variables.get("SDKROOT") == ("/the/sdk" if system == "darwin" else None)
    assert (
        shutil.which(variables["CXX"], path=variables["PATH"]) == f"{prefix}/{programs}/{compiler}"
    )
    assert shutil.which(Path(make).name, path=variables["PATH"]) == f"{prefix}/{make}"


def test_a_mac_without_apples_tools_is_told_how_to_get_them(cache, monkeypatch):
    for stub in ("xcrun", "g++"):
        add_program(cache / stub, "echo 'xcode-select: note: No developer tools' >&2; exit 1")
    monkeypatch.setenv("PATH", os.pathsep.join([str(cache), os.environ["PATH"]]))
    monkeypatch.setattr(sys, "platform", "darwin")
    for needs_them in (Prefix(cache).variables, build.compiled_core):
        with pytest.raises(MetasenseError, match="xcode-select --install"):
            needs_them()
