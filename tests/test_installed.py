"""The package as users get it: from a git URL or a wheel, in a new environment elsewhere."""

import json
import shutil
import subprocess
import sys
import zipfile

import pytest

from import_graph import ROOT
from own_tables import customers
from projects import BIN, Project
from streams import falling_expert

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it is now."""
    project = Project(tmp_path_factory.mktemp("source"))
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, project.folder / name)
    project.run("git", "init", "--quiet")
    project.commit()
    return project


def installed(folder, requirement):
    (user := Project(folder)).run(BIN / "uv", "venv", "--python", sys.executable, "env")
    pins = ["--constraint", ROOT / "requirements.txt"]
    user.run(BIN / "uv", "pip", "install", "--python", "env", *pins, requirement)
    user.environment["PATH"] = user.environment["PATH"].replace(str(BIN), "")
    user.environment.pop("PYTHONPATH", None)
    return user, folder / "env/bin"


def test_the_base_install_from_git_measures_selects_and_reports_without_torch(source, tmp_path):
    user, programs = installed(tmp_path, f"git+{source.folder.as_uri()}")
    assert "No module named 'torch'" in user.run(
        programs / "python", "-c", "import torch", status=1
    )
    falling_expert(200, at=150).to_excel(tmp_path / "t.xlsx", index=False)
    for command in ("metad", "metad --method bayes --draws 200", "calibration", "replay", "report"):
        assert "steady" in user.run(programs / "metasense", *command.split(), "t.xlsx")
    user.run(programs / "metasense", "init", ".")
    for command in ("serve", "send", "stage images"):
        output = user.run(programs / "metasense", *command.split(), status=None)
        assert "Traceback" not in output
    assert "pipeline]" in output


def test_a_project_on_a_table_runs_unedited_without_torch(source, tmp_path):
    user, programs = installed(tmp_path, f"{source.folder}[pipeline]")
    assert "No module named" in user.run(programs / "python", "-c", "import torch", status=1)
    customers(120).to_csv(tmp_path / "customers.csv", index=False)
    user.run(programs / "metasense", "init", "churn", "--table", "customers.csv")
    user.folder /= "churn"
    assert "Registered models:/metasense-selector-customers/1" in user.run(
        programs / "dvc", "repro"
    )
    script = (
        "import mlflow, pandas; mlflow.set_tracking_uri('sqlite:///.mlflow/mlflow.db');"
        "model = mlflow.pyfunc.load_model('models:/metasense-selector-customers/1');"
        "rows = pandas.read_csv('../customers.csv');"
        "print((model.predict(rows)['prediction'] == rows['churned']).mean())"
    )
    assert float(user.run(programs / "python", "-c", script).split()[-1]) > 0.7


def test_the_wheel_with_its_extras_runs_the_whole_pipeline(source, tiny, tmp_path):
    source.run(BIN / "uv", "build", "--out-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert "metasense/py.typed" in zipfile.ZipFile(wheel).namelist()
    user, programs = installed(tmp_path, f"{wheel}[vision,llm,pipeline]")
    user.run(programs / "metasense", "init", "new")
    user.folder /= "new"
    shutil.copy(tiny.folder / "params.yaml", user.folder)
    for name in ("images", "models"):
        shutil.copytree(tiny.folder / name, user.folder / name, dirs_exist_ok=True)
    user.run(programs / "dvc", "repro")
    ours, theirs = (
        json.loads((p.folder / "data/headlines.json").read_text()) for p in (tiny, user)
    )
    assert theirs == ours
