import subprocess
import sys

import pytest
from dvc.repo import Repo

from metasense.cli import main
from metasense.cli.flags.profile import PROFILES
from metasense.pipeline import summaries
from metasense.pipeline.sources import source_hashes
from metasense.pipeline.stage_kinds import KINDS, all_stages
from metasense.settings import Settings

from helpers import edit, profile, profile_path
from import_graph import PACKAGE, ROOT, imported_names
from projects import Project

# Each package, and the others of ours that it may import.
MAY_IMPORT = {
    "stats": set(),
    "stan": set(),
    "trials": {"stats"},
    "datasets": {"trials"},
    "metad": {"trials", "stats", "stan"},
    "measures": {"trials", "stats", "metad"},
    "calibration": {"trials", "stats", "metad", "measures"},
    "selection": {"trials", "stats", "stan", "metad"},
    "endpoints": {"trials", "datasets"},
    "experts": {"trials", "datasets", "llm", "endpoints"},
    "deployment": {"datasets", "experts", "selection"},
    "llm": {"trials", "stats", "datasets", "calibration", "endpoints"},
    "llm.study": {"trials", "stats", "metad", "measures", "calibration"},
    "report": {
        *("trials", "stats", "stan", "metad", "measures", "calibration", "selection", "llm.study")
    },
    "scoring": {"trials", "stats", "datasets", "measures", "endpoints", "llm"},
    "selftest": {"datasets", "experts", "llm", "metad", "scoring", "stan"},
    "gateway": {"stats", "datasets", "endpoints", "selection"},
    "monitoring": {"trials", "stats", "metad", "selection", "gateway"},
    "tracking": {"selection", "llm", "deployment"},
}
MAY_IMPORT["pipeline"] = set(MAY_IMPORT)
MAY_IMPORT["projects"] = {"trials", "datasets", "pipeline"}
MAY_IMPORT["stages"] = set(MAY_IMPORT)
MAY_IMPORT["service"] = set(MAY_IMPORT) - {"stages"}
MAY_IMPORT["cli"] = set(MAY_IMPORT)
# The one import against the flow: `fit_trials` can add columns from the table of measures.
EXCEPTIONS = {"metad/measures/columns.py": "measures"}
# Each tool, and the one package that may import it.
OWNERS = {"mlflow": "tracking"} | dict.fromkeys(
    ["dask", "dvc", "prefect", "prefect_dask"], "service"
)
PACKAGES = sorted(["llm.study", *(file.parent.name for file in PACKAGE.glob("*/__init__.py"))])


def stages_of(name, folder):
    (folder / "dvc.yaml").write_bytes((ROOT / "dvc.yaml").read_bytes())
    (folder / "params.yaml").write_bytes(profile_path(name).read_bytes())
    with Repo.init(str(folder), no_scm=True) as repo:
        return {stage.name: stage for stage in repo.index.graph}


@pytest.mark.parametrize("name", PROFILES)
def test_dvc_and_the_runner_agree_on_the_stages(name, project):
    stages = stages_of(name, project)
    assert set(stages) == set(profile(name).stages())
    del stages["code"]
    assert all(any(out.metric for out in stage.outs) for stage in stages.values())


def test_stages_holds_one_entry_point_for_each_kind():
    assert {file.stem for file in PACKAGE.glob("stages/*.py")} - {"__init__"} == set(KINDS)


def test_the_table_names_summaries_and_result_folders_that_exist(project):
    in_dvc = stages_of("paper", project)
    described = [stage for stage in all_stages(profile("paper")) if stage.kind.summary]
    assert len(described) > 5
    assert all(callable(getattr(summaries, stage.kind.summary)) for stage in described)
    for stage in (stage for stage in described if stage.kind.results):
        written = {out.def_path for out in in_dvc[stage.name].outs}
        assert stage.kind.results(stage.key).as_posix() in written


def test_each_stage_depends_on_its_own_note_of_the_code(project):
    assert main(["stage", "code"]) == 0
    stages = stages_of("paper", project)
    assert {dep.def_path for dep in stages.pop("code").deps} == {"src/metasense", "stan"}
    assert "data/code" in {dep.def_path for dep in stages.pop("summary").deps}
    for name, stage in stages.items():
        kind, _, key = name.partition("@")
        note = f"expert-{profile('paper').experts[key].backend}" if kind == "expert" else kind
        (found,) = [dep for dep in stage.deps if dep.def_path.startswith("data/code")]
        assert (found.def_path, found.exists) == (f"data/code/{note}.json", True)


def test_a_stage_depends_on_the_defaults_of_the_settings_that_it_reads(project):
    params, checked = profile("paper"), set()
    stages = stages_of("paper", project)
    del stages["preflight"]  # it checks settings, and its hashes do not follow from them
    for name, stage in stages.items():
        keys = [key for dep in stage.deps for key in getattr(dep, "params", [])]
        # Of the whole section `experts`, later stages read only the names.
        sections = [section for key in keys if key != "experts" for section in at(params, key)]
        modules = {type(section).__module__ for section in sections}
        files = {module.removeprefix("metasense.").replace(".", "/") + ".py" for module in modules}
        assert files <= source_hashes(name.partition("@")[0]).keys(), name
        checked |= files
    assert "llm/settings.py" in checked


def at(params, key):
    """The settings at a key such as `llm.tuned`. A plain value is none."""
    value = params
    for name in key.split("."):
        value = value[name] if isinstance(value, dict) else getattr(value, name)
    values = value.values() if isinstance(value, dict) else [value]
    return [value for value in values if isinstance(value, Settings)]


def package_of(module):
    """The innermost of `PACKAGES` that holds it. The root's is the empty name."""
    around = [package for package in PACKAGES if f"{module}.".startswith(f"metasense.{package}.")]
    return max(around, key=len, default="")


@pytest.mark.parametrize("package", ["", *PACKAGES])
def test_imports_point_one_way(package):
    names = set()
    for file in PACKAGE.rglob("*.py"):
        if package_of(".".join(file.relative_to(PACKAGE.parent).parent.parts)) == package:
            excepted = EXCEPTIONS.get(file.relative_to(PACKAGE).as_posix())
            names.update(name for name in imported_names(file) if package_of(name) != excepted)
    allowed = MAY_IMPORT[package] if package else set()
    assert {package_of(name) for name in names} - {"", package} <= allowed
    assert {OWNERS.get(name.split(".")[0], package) for name in names} == {package}


def test_measuring_and_selecting_need_no_extra():
    script = (
        "import sys, metasense.stages.metad, metasense.cli.report, metasense.stages.calibration;"
        "print(*{'torch', 'mlflow', 'dvc', 'prefect', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


def test_the_gateway_needs_no_other_extra():
    script = (
        "import sys, metasense.cli.gateway, metasense.cli.journal;"
        "print(*{'torch', 'mlflow', 'prefect', 'openai'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@pytest.mark.parametrize("module", ["cli", "cli.stage"])
def test_help_and_a_stages_threads_come_before_numpy(module):
    script = f"import sys, metasense.{module}; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_a_stages_threads_hold_though_the_params_name_policies(project):
    edit(project / "params.yaml", "precision: auto", "precision: auto\n  threads: 1")
    edit(project / "params.yaml", "  pools:", "  policies: [linucb]\n  pools:")
    script = (
        "from metasense.cli import main; main(['stage', 'code']); import numpy, threadpoolctl;"
        "print({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    )
    many = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    assert Project(project).run(sys.executable, "-c", script, **many).strip() == "{1}"
