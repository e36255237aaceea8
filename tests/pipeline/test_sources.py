"""Which source files each kind of stage depends on, and what DVC reruns after an edit."""

import re
import shlex
import sys
from importlib import import_module

import pytest

from metasense.files import visible_files
from metasense.pipeline import sources
from metasense.pipeline.imports import ImportGraph
from metasense.pipeline.params import Params
from metasense.pipeline.sources import source_hashes
from metasense.pipeline.stage_kinds import KINDS
from metasense.settings import Settings

from helpers import edit, profile
from import_graph import PACKAGE, ROOT
from projects import BIN, copy_of_the_checkout, stages_run

LANGUAGE_MODEL_KINDS = ("frozen", "finetune", "answer_base", "answer_tuned", "answer_hosted")
LAZY_PACKAGE = """\
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toy.lazy.light import Light
    from toy.lazy.heavy import Heavy
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("import numpy, toy.plain", {"plain.py"}),
        ("from toy import plain", {"plain.py"}),
        ("from .plain import name", {"plain.py"}),
        ("def late():\n    from toy.plain import name", {"plain.py"}),
        ("if TYPE_CHECKING:\n    from toy.plain import Alias", set()),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    import toy.plain", {"plain.py"}),
        ("from toy.lazy import Light", {"lazy/__init__.py", "lazy/light.py"}),
        ("from toy.lazy.heavy import Heavy", {"lazy/heavy.py"}),
        ("from toy import lazy", {"lazy/__init__.py", "lazy/light.py", "lazy/heavy.py"}),
    ],
)
def test_each_way_to_import_is_followed(tmp_path, text, expected):
    package = tmp_path / "toy"
    (package / "lazy").mkdir(parents=True)
    for name in ("__init__.py", "plain.py", "lazy/light.py", "lazy/heavy.py"):
        (package / name).touch()
    (package / "lazy/__init__.py").write_text(LAZY_PACKAGE)
    (package / "user.py").write_text(text)
    graph = ImportGraph(package)
    assert graph.imported_by("user.py") == expected | {"__init__.py"}
    assert graph.imported_by("lazy/__init__.py") == {"__init__.py", "lazy/__init__.py"}


def test_each_lazy_name_says_where_it_is_from():
    lazy = [f for f in PACKAGE.glob("*/__init__.py") if "on_first_use" in f.read_text("utf-8")]
    assert lazy
    for file in lazy:
        declared = file.read_text("utf-8").partition("TYPE_CHECKING")[2].partition("__all__")[0]
        public = import_module(f"metasense.{file.parent.name}").__all__
        assert set(public) <= set(re.findall(r"\w+", declared))


@pytest.mark.parametrize("kind", LANGUAGE_MODEL_KINDS)
def test_no_language_model_stage_depends_on_meta_d(kind):
    files = source_hashes(kind)
    assert "llm/settings.py" in files
    assert [name for name in files if name.startswith(("metad/", "stan/"))] == []


def test_the_tables_of_exceptions_name_files_that_exist():
    modules = {*sources.PLUMBING, *sources.PACKAGE_FILES_READ_BY, *sources.STAN_FILES_READ_BY}
    assert [name for name in modules if not (PACKAGE / name).is_file()] == []


def test_each_file_that_is_not_python_belongs_to_a_module():
    read = [PACKAGE / name for names in sources.PACKAGE_FILES_READ_BY.values() for name in names]
    read += [ROOT / name for names in sources.STAN_FILES_READ_BY.values() for name in names]
    read += [
        PACKAGE / "profiles",
        PACKAGE / "projects",
        PACKAGE / "py.typed",
    ]  # no stage reads these
    files = [f for f in visible_files(PACKAGE) + visible_files(ROOT / "stan") if f.suffix != ".py"]
    assert [file for file in files if not any(map(file.is_relative_to, read))] == []


def test_stages_load_none_of_our_modules_by_name_but_the_back_ends():
    modules = {name for kind in KINDS for name in source_hashes(kind) if name.endswith(".py")}
    by_name = re.compile(r'import_module\(\s*f?"')
    loaders = {name for name in modules if by_name.search((PACKAGE / name).read_text("utf-8"))}
    assert loaders == {"experts/backends.py"}


@pytest.mark.parametrize("kind", KINDS)
def test_a_stage_that_applies_a_rule_of_the_params_depends_on_their_module(kind):
    rules = [n for n, value in vars(Params).items() if callable(value) and not hasattr(Settings, n)]
    assert "pairs" in rules
    files = source_hashes(kind)
    text = "".join((PACKAGE / name).read_text("utf-8") for name in files if name.endswith(".py"))
    applies_a_rule = any(f"params.{rule}(" in text for rule in rules)
    assert sources.PARAMS_MODULE in files or not applies_a_rule


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The real graph and `code` stage. Other stages just make their outputs, always the same."""
    from dvc.repo import Repo

    project = copy_of_the_checkout(tmp_path_factory.mktemp("edited") / "checkout")
    script = ["#!/bin/sh", 'case "$2" in', f'code) exec {shlex.quote(str(BIN))}/metasense "$@";;']
    with Repo(str(project.folder)) as repo:
        read = {dep.def_path for stage in repo.index.stages for dep in stage.deps}
        for stage in repo.index.stages:
            steps = []
            for out in (out.def_path for out in stage.outs):
                inside = [path for path in read if path.startswith(f"{out}/")]
                steps += [f"mkdir -p $(dirname {f}); echo {f} > {f}" for f in inside or [out]]
            script.append(f"{stage.name}) {'; '.join(steps)};;")
    stand_in = project.folder.parent / "metasense"
    stand_in.write_text("\n".join([*script, "esac\n"]))
    stand_in.chmod(0o755)
    project.environment["PATH"] = f"{stand_in.parent}:{project.environment['PATH']}"
    assert set(stages_run(project.run("dvc", "repro"))) == set(profile("quick").stages())
    return project


def rerun_after_editing(project, *patterns):
    files = [file for pattern in patterns for file in project.folder.glob(pattern)]
    assert files
    for file in files:
        file.write_bytes(file.read_bytes() + b"\n")
    return set(stages_run(project.run("dvc", "repro")))


@pytest.mark.slow
def test_an_edit_under_metad_reruns_no_model(checkout):
    ran = rerun_after_editing(checkout, "src/metasense/metad/**/*.py")
    assert {"code", "metad@digits", "calibration", "summary"} <= ran
    assert not {stage.partition("@")[0] for stage in ran} & {*LANGUAGE_MODEL_KINDS, "expert"}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("src/metasense/experts/timm_backend.py", {"expert@resnet18", "costs", "selector@digits"}),
        ("src/metasense/pipeline/params.py", {"preflight", "replay@digits", "summary"}),
        ("stan/type2/arms.h", {"metad@digits"}),
        ("src/metasense/cli/doctor.py", set()),
    ],
)
@pytest.mark.slow
def test_an_edit_reruns_the_stages_that_run_the_file(checkout, pattern, expected):
    ending = {"summary"} if expected else set()
    assert rerun_after_editing(checkout, pattern) == {"code", *expected, *ending}


@pytest.mark.slow
def test_an_edit_to_a_users_policy_reruns_the_sweep(checkout):
    (checkout.folder / "models/own_policy.py").write_text("class Own: ...")
    assert stages_run(checkout.run("dvc", "repro")) == ["preflight", "sweep@digits", "summary"]


@pytest.mark.slow
def test_bytecode_leaves_the_status_clean(checkout):
    cache = checkout.folder / "src/metasense/metad/__pycache__"
    cache.mkdir(exist_ok=True)
    (cache / "new.cpython-311.pyc").write_bytes(b"new")
    assert checkout.run("dvc", "status", "--json").strip() == "{}"


def test_interrupted_work_is_kept_until_its_own_code_changes(tmp_path):
    project = copy_of_the_checkout(tmp_path / "checkout")
    package = project.folder / "src/metasense"
    script = (
        "from metasense.pipeline.work_folders import work_folder as f;"
        "print(f('frozen@m'), f('expert@a', backend='timm'), f('expert@b', backend='python'))"
    )
    before = project.run(sys.executable, "-c", script).split()
    for name in ("metad/settings.py", "experts/timm_backend.py"):
        edit(package / name, '"""', '"""Edited. ')
    after = project.run(sys.executable, "-c", script).split()
    assert [old == new for old, new in zip(before, after, strict=True)] == [True, False, True]
