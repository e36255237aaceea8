"""The last release's commands, flags, params, defaults and stored samples still work."""

import json
import re
import shutil
from pathlib import Path

import pytest

from metasense.cli.flags.profile import PROFILES
from metasense.pipeline.params_file import load_params

from helpers import edit
from import_graph import ROOT
from projects import Project
from streams import falling_expert

DUMP = Path(__file__).with_name("dump_surface.py")
# Defaults that gave wrong results. docs/upgrading.md lists them.
CORRECTED = ["fit_bayes(d_prime) has default 'fixed'"]


def facts_of(project, params_module, **variables):
    output = project.run("python", DUMP, params_module, **variables)
    return set(json.loads(output.splitlines()[-1]))


@pytest.fixture(scope="module")
def promised(release):
    return facts_of(release, "metasense.stages.params")


def lost(promised, kept):
    """A list of choices may give way to any value."""
    missing = []
    for fact in sorted(promised - kept):
        subject = re.sub(r" takes (?!any ).*", "", fact)
        if not {f"{subject} takes any value", f"{subject} takes any string"} & kept:
            missing.append(fact)
    return missing


def test_every_command_flag_param_choice_and_default_is_kept(promised):
    assert {"metad --method takes bayes", "params.experts.*.backend takes timm"} <= promised
    assert lost(promised, facts_of(Project(ROOT), "metasense.pipeline.params")) == CORRECTED


@pytest.mark.slow
def test_a_lost_flag_choice_or_default_is_noticed(release, promised, tmp_path):
    package = shutil.copytree(release.folder / "src/metasense", tmp_path / "metasense")
    edit(package / "cli/parser.py", '"--pocl"', '"--opencl"')
    edit(package / "experts/settings.py", '"timm", ', "")
    edit(package / "experts/settings.py", "Field(16,", "Field(32,")
    edit(package / "calibration/trials.py", "bins: int = 15", "bins: int = 10")
    kept = facts_of(release, "metasense.stages.params", PYTHONPATH=str(tmp_path))
    assert lost(promised, kept) == [
        "calibrate_trials(bins) has default 15",
        "params.experts.*.backend takes timm",
        "params.experts.*.batch_size has default 16",
        "setup --pocl has nargs 0 and default False",
        "setup --pocl takes any value",
    ]


@pytest.mark.parametrize("name", PROFILES)
def test_the_releases_profiles_are_valid(release, name):
    assert load_params(release.folder / f"src/metasense/profiles/{name}.yaml").profile == name


def test_the_stored_samples_are_still_the_releases(release):
    """Other tests open them, which proves nothing once a sample is made anew."""
    samples = [file for file in release.folder.glob("tests/**/stored/**/*") if file.is_file()]
    assert len(samples) > 10
    for sample in samples:
        assert (ROOT / sample.relative_to(release.folder)).read_bytes() == sample.read_bytes()


def keys_in(value, path=""):
    if isinstance(value, dict):
        return {key for name, inner in value.items() for key in keys_in(inner, f"{path}/{name}")}
    if isinstance(value, list):
        return {key for inner in value for key in keys_in(inner, path)}
    return {path}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["metad", "calibration", "replay"])
def test_a_commands_json_keeps_its_keys(release, tmp_path, command):
    falling_expert(300, at=200).to_csv(tmp_path / "trials.csv", index=False)
    found = []
    for project in (release, Project(tmp_path)):
        script = 'metasense "$1" "$2/trials.csv" --json > "$2/out.json"'
        project.run("sh", "-c", script, "sh", command, tmp_path)
        found.append(keys_in(json.loads((tmp_path / "out.json").read_bytes())))
    old, new = found
    assert len(old) > 5
    assert old <= new
