"""The pack of `doctor --test`, on a machine that has torch and the large libraries alone."""

import json
import subprocess
import sys
import sysconfig
import tarfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from metasense.stan.toolchain import ensure_pocl, ensure_toolchain, pocl_vendors

from import_graph import ROOT

pytestmark = pytest.mark.slow
ON_THE_MACHINE = ("torch", "torchvision", "numpy", "pandas", "pyarrow", "scikit-learn", "scipy")
SMALL_RUN = """
import runpy, sys
runpy.run_path("metasense-doctor/__main__.py")["use_pack"]()
from metasense.cli import main
from metasense.selftest import images, language, opencl
opencl.TABLES, opencl.SINGLE_TRIALS, opencl.FIT_SUBJECTS = 10, 1500, 4
images.IMAGES_WITHOUT, images.MODELS = 2, {"efficientnet": images.MODELS["efficientnet"]}
language.QUESTIONS, language.ARCHITECTURES = 4, ["llama"]
sys.exit(main(["doctor", "--test", "--json"]))
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("another machine")
    archive = folder / "pack.tar.xz"
    subprocess.run([sys.executable, ROOT / "doctor_pack/build.py", archive], check=True)
    assert archive.stat().st_size < 40_000_000
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
    return folder


def new_python(folder, packages):
    """An environment with links to these packages of ours, and to what they need."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    waiting, seen = [Requirement(name) for name in packages], set()
    while waiting:
        if (wanted := waiting.pop()) in seen:
            continue
        seen.add(wanted)
        found = distribution(wanted.name)
        for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(found.locate_file(name))
        for needed in map(Requirement, found.requires or []):
            extras = ({"extra": extra} for extra in ("", *wanted.extras))
            if not needed.marker or any(map(needed.marker.evaluate, extras)):
                waiting.append(needed)
    return folder / "bin/python"


def test_it_runs_without_network_compiler_cmdstan_or_metasense(unpacked, tmp_path):
    if subprocess.run(["unshare", "-rnm", "true"]).returncode:
        pytest.skip("needs namespaces, to take the network and CmdStan away")
    ensure_pocl()
    python = new_python(tmp_path / "env", ON_THE_MACHINE)
    environment = {
        "HOME": tmp_path,
        "PATH": "/usr/bin:/bin",
        "OCL_ICD_VENDORS": pocl_vendors(),
        "OMP_NUM_THREADS": "1",
    }
    hide_and_run = 'mount -t tmpfs none "$0" && exec "$@"'
    isolated = ["unshare", "-rnm", "sh", "-c", hide_and_run, ensure_toolchain().conda_prefix]
    done = subprocess.run(
        [*isolated, python, "-c", SMALL_RUN],
        cwd=unpacked,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    rows = json.loads(done.stdout)["checks"]
    assert {row["status"] for row in rows} == {"ok"}
    assert len({row["check"] for row in rows}) == 4 + 1 + 6


def test_it_has_one_version_of_each_package_for_every_python(unpacked):
    packages = unpacked / "metasense-doctor/packages"
    names = [folder.name.partition("-")[0] for folder in packages.glob("*.dist-info")]
    assert len(names) == len(set(names))
    modules = sorted(file.name.split("-")[1] for file in packages.glob("pydantic_core/*.so"))
    assert modules == ["311", "312", "313"]


def test_it_names_what_the_machine_lacks(unpacked, tmp_path):
    python = new_python(tmp_path, ["numpy"])
    done = subprocess.run(
        [python, "metasense-doctor"], cwd=unpacked, env={}, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr.endswith("own pandas, pyarrow, scipy, scikit-learn.\n")
