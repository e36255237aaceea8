"""Pack `metasense doctor --test` for a machine with no network. `make doctor-pack` runs this."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from metasense.files import atomic
from metasense.stan.build import load_model
from metasense.stan.toolchain import ensure_toolchain

ROOT = Path(__file__).resolve().parents[1]
UV = Path(sys.executable).with_name("uv")
NAME = "metasense-doctor"
MOST_BYTES = 40_000_000
PYTHONS = ("3.11", "3.12", "3.13")
WHEELS = ("--only-binary=:all:", "--python-platform=x86_64-manylinux_2_28")
# These go in, with all that they need but LEFT_OUT, at the versions in requirements.txt.
CARRIED = (
    *("arviz-stats", "backports-zstd", "charset-normalizer", "cmdstanpy", "filelock", "formulaic"),
    *("platformdirs", "pydantic", "tabulate", "xarray"),
    *("open-clip-torch", "peft", "timm", "transformers"),
)
LEFT_OUT = (
    *("numpy", "pandas", "scipy", "torch", "torchvision"),  # the machine has them
    *("hf-xet", "kernels", "typer"),  # for downloads and command lines
)


def build(archive: Path) -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("error: The pack is for x86-64 Linux, and must be built there.")
    with tempfile.TemporaryDirectory(prefix="metasense-") as scratch:
        pack = Path(scratch) / NAME
        add_stan(pack)
        add_packages(pack / "packages", Path(scratch))
        shutil.copy(ROOT / "doctor_pack" / "start.py", pack / "__main__.py")
        with atomic(archive) as draft:
            # Higher presets take minutes, for a few megabytes.
            with tarfile.open(draft, "w:xz", preset=1) as tar:
                tar.add(pack, NAME)
            if (size := draft.stat().st_size) >= MOST_BYTES:
                sys.exit(f"error: The pack has {size:,} bytes, and may have {MOST_BYTES:,}.")
    print(f"{archive}: {size / 1e6:.1f} MB. Unpack it, and run: python3 {NAME}")


def add_stan(pack: Path) -> None:
    """The programs, the C++ libraries that they link, and an OpenCL loader."""
    prefix = ensure_toolchain().conda_prefix
    if prefix is None or not (loader := prefix / "lib" / "libOpenCL.so.1").exists():
        # Another build may be tuned to this processor, or need this machine's C library.
        sys.exit("error: The pack needs the CmdStan that metasense installs. Unset CMDSTAN.")
    programs = [Path(load_model(file.stem).exe_file) for file in ROOT.glob("stan/*.stan")]
    linked = subprocess.check_output(["ldd", *programs], text=True)
    found = {Path(file) for file in re.findall(r"=> (.+) \(0x", linked)}
    libraries = [loader, *(file for file in found if file.is_relative_to(prefix))]
    strip = next(prefix.glob("bin/*-linux-gnu-strip"))
    for folder, files in {pack / "stan": programs, pack / "lib": libraries}.items():
        folder.mkdir(parents=True)
        for file in files:
            subprocess.run([strip, "--strip-unneeded", file, "-o", folder / file.name], check=True)


def add_packages(target: Path, scratch: Path) -> None:
    """One folder serves every Python, since a compiled module's file is named for its version."""
    pins = _pin_packages(scratch)
    install = [UV, "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    for python in PYTHONS:
        folder = scratch / python
        wanted = ["--python-version", python, "--target", folder, "--requirements", pins]
        subprocess.run([*install, *WHEELS, *wanted], check=True)
        for file in filter(Path.is_file, list(folder.rglob("*"))):
            moved = target / file.relative_to(folder)
            moved.parent.mkdir(parents=True, exist_ok=True)
            file.replace(moved)
    subprocess.run([*install, "--reinstall", "--target", target, ROOT], check=True)
    shutil.rmtree(target / "bin")  # its scripts name this machine's Python


def _pin_packages(scratch: Path) -> Path:
    """The oldest Python's versions, for all. Two versions of a package cannot share the folder."""
    carried, left_out, pins = (scratch / name for name in ("carried", "left-out", "pins.txt"))
    carried.write_text("\n".join(CARRIED), encoding="utf-8")
    left_out.write_text("\n".join(LEFT_OUT), encoding="utf-8")
    resolve = [UV, "pip", "compile", "--quiet", "--python-version", PYTHONS[0], *WHEELS]
    limits = ["--constraints", ROOT / "requirements.txt", "--excludes", left_out]
    subprocess.run([*resolve, *limits, carried, "--output-file", pins], check=True)
    return pins


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.xz file to write")
    build(parser.parse_args().archive)
