import pytest
from ruamel.yaml import YAML

from metasense.cli import main
from metasense.cli.flags.profile import PROFILES
from metasense.pipeline.params_file import READ_BY_DVC, load_params

from helpers import edit, profile, profile_path
from import_graph import ROOT


@pytest.mark.parametrize("name", PROFILES)
def test_each_profile_can_be_chosen_and_validates(project, name):
    assert main(["profile", name]) == main(["check"]) == 0
    assert load_params(project / "params.yaml").profile == name
    assert not list(project.glob("*.bak"))


def test_choosing_a_profile_keeps_a_copy_of_each_edit(project):
    for _ in range(2):
        edit(project / "params.yaml", "alpha: 0.5", "alpha: 0.7")
        main(["profile", "quick"])
    assert [load_params(p).replay.linucb.alpha for p in project.glob("*.bak")] == [0.7, 0.7]


def test_an_exponent_without_a_point_is_a_number(project):
    edit(project / "params.yaml", "warmup_steps: 4", "learning_rate: 1e-5")
    assert load_params(project / "params.yaml").llm.tuned["ours"].training.learning_rate == 1e-5


def test_a_file_saved_on_windows_reads_the_same(project):
    text = profile_path("quick").read_text(encoding="utf-8")
    (project / "params.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_params(project / "params.yaml") == profile("quick")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha: 0.5", "alpha: -1", "replay.linucb.alpha: must be greater than or equal to 0"),
        ("alpha: 0.5", "alpha: 1,000", "replay.linucb.alpha: must be a valid number, not '1,000'"),
        ("alpha: 0.5", "alpha: .nan", "replay.linucb.alpha: must be a finite number"),
        ("alpha: 0.5", "alhpa: 0.5", "replay.linucb.alhpa: is not a setting here (is it alpha?)"),
        (
            "warmup_steps: 4",
            "epochs: true",
            "llm.tuned.ours.training.epochs: must be a valid integer, not True",
        ),
        ("backend: auto", "backend: gpu", "metad.backend: must be 'auto', 'cpu' or 'opencl'"),
        ("  resnet18:", "  a;b:", "experts.a;b: a name starts with a-z"),
        ("[200, 300, 400]", "[200, 401]", "replay.streams.digits.checkpoints: each must come"),
        ("pools: [pairs, all]", "policies: [own.py:Own]", "sweep.policies.0: must start with mod"),
        ("[200, 300, 400]", "[300, 200]", "replay.streams.digits.checkpoints: must rise"),
        ("test: 100", "test: some", "questions.sources.generated.test: must be a whole number"),
    ],
)
def test_a_bad_param_is_named_with_its_line(project, error_of, old, new, message):
    path = project / "params.yaml"
    line = path.read_text().partition(old)[0].count("\n") + 1
    edit(path, old, new)
    assert f"error: params.yaml, line {line}: {message}" in error_of("stage", "images")
    assert not (project / "data").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no sections"),
        (b"format: 1\nformat: 1\n", "line 2 is not valid YAML"),
        (b"format: 2\n", "params format 2. Upgrade"),
        ("format: 1\n".encode("utf-16"), "is not UTF-8"),
        (b"a: !!python/name:os.getcwd\n", "is not valid YAML"),
    ],
)
def test_a_file_that_holds_no_params_is_refused(project, error_of, content, message):
    (project / "params.yaml").write_bytes(content)
    assert message in error_of("check")


def test_values_as_people_type_them(project):
    path = project / "params.yaml"
    edit(path, "alpha: 0.5", "alpha: 0,5")
    edit(path, "adapt_delta: 0.95", "adapt_delta: 95%")
    edit(path, "bins: 15", 'bins: "15"')
    edit(path, "format: 1", 'format: "1"')
    edit(path, "warmup_steps: 4", "warmup_steps: 4, gradient_checkpointing: no")
    assert load_params(path) == profile("quick")


def test_the_keys_that_dvc_reads_must_be_written_out(project, error_of):
    stages = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"].values()
    keys = [key for stage in stages for key in stage.get("do", stage).get("params", [])]
    named = {key for key in keys if "." in key}
    assert {key for key in named if "$" not in key} - {"llm.models", "questions.sources"} == set(
        READ_BY_DVC
    )
    edit(project / "params.yaml", "  cost: gflops\n", "")
    assert "cascade.cost: is missing, and DVC needs it" in error_of("check")
