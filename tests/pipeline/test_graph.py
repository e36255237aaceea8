import subprocess
import sys

import pytest
from dvc.repo import Repo

from metasense.cli.parser import PROFILES

from helpers import profile, profile_path
from import_graph import PACKAGE, ROOT, closure, imported_names

# A change to these alters no result, so it should not cost hours of inference.
PLUMBING = {
    *("errors.py", "files.py", "fingerprints.py", "progress.py", "settings.py"),
    *("stages/outcome.py", "stages/params.py", "stages/paths.py", "stages/resuming.py"),
    *("tracking/record.py", "tracking/store.py"),
}
# Each package, and the others of ours that it may import.
MAY_IMPORT = {
    "trials": set(),
    "datasets": {"trials"},
    "metad": {"trials"},
    "selection": {"trials", "metad"},
    "calibration": {"trials", "metad"},
    "experts": {"trials", "datasets"},
    "llm": {"trials", "datasets", "calibration"},
    "report": {"trials", "selection", "calibration", "metad"},
}


def stages_of(name, folder):
    (folder / "dvc.yaml").write_bytes((ROOT / "dvc.yaml").read_bytes())
    (folder / "params.yaml").write_bytes(profile_path(name).read_bytes())
    with Repo.init(str(folder), no_scm=True) as repo:
        return {stage.name: stage for stage in repo.index.graph}


@pytest.mark.parametrize("name", PROFILES)
def test_dvc_and_the_runner_agree_on_the_stages(name, project):
    stages = stages_of(name, project)
    assert set(stages) == set(profile(name).stages())
    assert all(any(out.metric for out in stage.outs) for stage in stages.values())


def test_a_stage_depends_on_exactly_the_code_that_it_imports(project):
    experts = profile("paper").experts
    for name, stage in stages_of("paper", project).items():
        kind, _, key = name.partition("@")
        entry = [f"stages/{kind}.py"]
        if kind == "expert":
            entry += [f"experts/{experts[key].backend}_backend.py", "pretrained.py"]
        # The preflight imports nearly everything, and has no result to go stale.
        imported = set(entry) if kind == "preflight" else closure(entry, stop_at=PLUMBING)
        paths = (dep.def_path for dep in stage.deps if dep.def_path.endswith(".py"))
        assert {path.removeprefix("src/metasense/") for path in paths} == imported, name


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_point_one_way(package):
    names = {name for file in (PACKAGE / package).glob("*.py") for name in imported_names(file)}
    ours = {name.split(".")[1] for name in names if name.startswith("metasense.")}
    packages = {folder.name for folder in PACKAGE.iterdir() if folder.is_dir()}
    assert ours & packages <= MAY_IMPORT[package] | {package}
    assert not {name.split(".")[0] for name in names} & {"dvc", "mlflow", "prefect"}


def test_measuring_and_selecting_need_no_extra():
    script = (
        "import sys, metasense.stages.metad, metasense.cli.replay, metasense.stages.calibration;"
        "print(*{'torch', 'mlflow', 'dvc', 'prefect', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
