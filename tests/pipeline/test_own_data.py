"""Projects that `init` makes for a user's own data, with only the stages that they need."""

import json
import shutil
import sys
import uuid
from pathlib import Path

import pytest
from dvc.repo import Repo

from metasense.cli import main
from metasense.pipeline.params_file import load_params
from metasense.trials.stored import read_stored

from chat_server import chat_server, completion, failure, key_of, prompt_of
from helpers import edit
from own_tables import customers, reviews, sums
from projects import Project, save_tints, stages_run

TEACHING = ("questions", "frozen", "finetune", "answer_base", "answer_tuned", "calibration")
FLAGS = {
    "images": ["--images", "My Pets"],
    "rows": ["--table", "2024 churn.csv"],
    "texts": ["--table", "reviews.xlsx"],
    "questions": ["--questions", "quiz.jsonl"],
    "both halves": ["--table", "reviews.xlsx", "--questions", "quiz.jsonl"],
}
QUICK_STAN = "warmup: 150\n  draws: 150\n  chains: 2\n  backend: cpu"
# The registry's model in a new process, given what the user's own file holds.
ASK = """\
import sys, mlflow, pandas as pd
from pathlib import Path
mlflow.set_tracking_uri(sys.argv[1])
model = mlflow.pyfunc.load_model(f"models:/metasense-selector-{sys.argv[2]}/latest")
print(model.predict(eval(sys.argv[3])).to_json(orient="records"))
"""


@pytest.fixture(autouse=True)
def _beside_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tints(tmp_path / "My Pets", 30)
    customers(200).to_csv("2024 churn.csv", index=False)
    reviews(120).to_excel("reviews.xlsx", index=False)
    sums(90).to_json("quiz.jsonl", orient="records", lines=True)


def stages_in(folder):
    """Each of them has all that it depends on, or a stage that makes it."""
    with Repo(str(folder)) as repo:
        made = [out.def_path for stage in repo.index.stages for out in stage.outs]
        for stage in repo.index.stages:
            for dep in stage.deps:
                is_made = any(f"{dep.def_path}/".startswith(f"{out}/") for out in made)
                holds_outputs = any(out.startswith(f"{dep.def_path}/") for out in made)
                assert is_made or holds_outputs or dep.get_hash(), dep
        return {stage.name for stage in repo.index.stages}


@pytest.mark.parametrize("data", FLAGS)
def test_a_project_has_the_stages_of_its_data_and_no_others(data):
    assert main(["init", "new", *FLAGS[data]]) == 0
    params = load_params(Path("new/params.yaml"))
    assert stages_in("new") == set(params.stages())
    assert params.item_kind == {"both halves": "texts"}.get(data, data)
    kinds = {stage.partition("@")[0] for stage in params.stages()}
    assert kinds & set(TEACHING) == (set(TEACHING) if "--questions" in FLAGS[data] else set())
    assert ("llm" in params.model_dump()) == ("--questions" in FLAGS[data])
    assert Project(Path("new").resolve()).run("git", "status", "--porcelain") == ""


@pytest.mark.parametrize(("half", "kept"), [("select", "expert@clip"), ("teach", "frozen@phi3")])
def test_one_half_of_the_papers_profile_can_be_chosen(half, kept, monkeypatch):
    main(["init", "new"])
    monkeypatch.chdir("new")
    assert main(["profile", "paper", "--only", half]) == main(["check"]) == 0
    stages = stages_in(".")
    assert stages == set(load_params(Path("params.yaml")).stages())
    assert stages & {"expert@clip", "frozen@phi3"} == {kept}
    assert main(["profile", "paper"]) == 0
    assert stages_in(".") >= {"expert@clip", "frozen@phi3"}
    assert load_params(Path("params.yaml")).title == "new"
    assert not list(Path().glob("params*.bak"))


def test_a_half_taken_out_by_hand_is_noticed_and_init_follows(monkeypatch, error_of):
    main(["init", "new"])
    monkeypatch.chdir("new")
    text = Path("params.yaml").read_text()
    Path("params.yaml").write_text(text[: text.index("llm:")])
    assert "llm: is missing. These go together or not at all" in error_of("check")
    Path("params.yaml").write_text(text[: text.index("questions:")])
    assert "has no `questions`, and dvc.yaml has stages for it. Run `" in error_of("check")
    assert main(["init", "."]) == main(["check"]) == 0
    assert "calibration" not in stages_in(".")


def test_a_back_end_for_other_items_is_refused_with_those_that_fit(monkeypatch, error_of):
    main(["init", "new", *FLAGS["texts"]])
    monkeypatch.chdir("new")
    edit(Path("params.yaml"), "experts:\n", "experts:\n  bert: {backend: transformers, model: b}\n")
    assert "transformers answers no texts. For those there are transformers_text" in error_of(
        "check"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--table", "2024 churn.csv", "--label", "spend"], "two or more classes, each with"),
        (["--table", "2024 churn.csv", "--label", "gone"], "has no column gone"),
        (["--table", "absent.csv"], "absent.csv: No such file"),
        (["--table", "few.csv"], "has 30 labelled rows. With 2 classes a project needs 46"),
        (["--table", "rare.csv"], "only 1 of the class 'maybe'"),
        (["--images", "."], "would lie inside"),
        (["--images", "My Pets", "--table", "few.csv"], "Make a project for each"),
    ],
)
def test_data_that_cannot_work_is_refused_before_anything_is_written(flags, message, error_of):
    customers(30).to_csv("few.csv", index=False)
    rare = customers(99)
    rare.loc[0, "churned"] = "maybe"
    rare.to_csv("rare.csv", index=False)
    assert message in error_of("init", "new", *flags)
    assert not Path("new").exists()


def made(*flags):
    assert main(["init", "my work", *flags]) == 0
    project = Project(Path("my work").resolve())
    edit(project.folder / "params.yaml", "warmup: 500", QUICK_STAN)
    return project


def set_experts(project, *lines):
    path = project.folder / "params.yaml"
    before, rest = path.read_text().split("experts:\n")
    experts = "".join(f"  {line}\n" for line in lines)
    path.write_text(f"{before}experts:\n{experts}\n{rest[rest.index('metad:') :]}")


def ask_the_registry(project, stream, question):
    """With nothing left of the project but MLflow's store."""
    for path in project.folder.iterdir():
        if path.is_dir() and path.name != ".mlflow":
            shutil.rmtree(path)
    store = f"sqlite:///{project.folder}/.mlflow/mlflow.db"
    output = Project(Path.cwd()).run(sys.executable, "-c", ASK, store, stream, question)
    return json.loads(output.splitlines()[-1])


@pytest.mark.slow
def test_an_endpoint_that_refuses_some_texts_reaches_every_result():
    def respond(request):
        prompt = prompt_of(request)
        if "word1 " in prompt:
            return failure(400, code="content_filter")
        n_good = sum(word in prompt for word in ("fine", "great", "lovely"))
        choice = key_of("good" if n_good else "bad", request)
        return completion(choice, probability=0.6 + 0.1 * n_good)

    project = made(*FLAGS["texts"])
    with chat_server(respond) as server:
        # A model of its own, so that no earlier run's replies are in the cache.
        entry = f"model: m{uuid.uuid4().hex}, input_price: 1, output_price: 2"
        set_experts(
            project,
            "words: {backend: sklearn, model: LogisticRegression, cost: 1.0e-6}",
            f'chat: {{backend: endpoint, url: "{server.url}", {entry}}}',
        )
        edit(project.folder / "params.yaml", "cost: seconds", "cost: dollars")
        project.run("dvc", "repro")
        data = project.folder / "data"
        trials = read_stored(data / "trials/chat/reviews.parquet").frame
        refused = trials[trials["confidence"].isna()]
        assert 0 < len(refused) < len(trials) / 2
        assert not refused["correct"].any()
        headlines = json.loads((data / "headlines.json").read_text())
        assert headlines["expert/chat/reviews/accuracy"] == pytest.approx(trials["correct"].mean())
        assert headlines["costs/dollars_for_an_item/chat"] == pytest.approx(120e-6, rel=0.3)
        assert headlines["metad/reviews/mean_meta_d/chat"] is not None
        assert "chat" in (data / "cascade/reviews/sweep.csv").read_text()
        assert "<title>my work" in (data / "report.html").read_text()
        (parent,) = project.runs()
        assert {"expert/chat/reviews/brier", "expert/words/reviews/ece"} <= set(parent.data.metrics)
        assert not [name for name in parent.data.metrics if name.startswith(TEACHING)]
        (reply,) = ask_the_registry(project, "reviews", "{'text': 'word1 is awful and broken'}")
    assert (reply["expert"], reply["prediction"]) == ("words", "bad")


@pytest.mark.slow
def test_questions_of_both_forms_reach_the_registry():
    from tiny_models import save_language_model

    project = made(*FLAGS["questions"])
    for size, kind in (("135M", "llama"), ("360M", "qwen2")):
        save_language_model(kind, project.folder / "models" / kind)
        text = (project.folder / "params.yaml").read_text()
        text = text.replace(f"HuggingFaceTB/SmolLM2-{size}-Instruct", f"models/{kind}")
        (project.folder / "params.yaml").write_text(text)
    project.run("dvc", "repro", "selector@quiz")
    trials = read_stored(project.folder / "data/trials/small/quiz.parquet").frame
    choices = trials[trials["domain"] == "choice"]
    assert choices["correct"].tolist() == (choices["prediction"] == choices["reference"]).tolist()
    assert set(trials["domain"]) == {"choice", "free"}
    (reply,) = ask_the_registry(project, "quiz", "[{'question': '2 + 2?', 'choices': ['4', '5']}]")
    assert reply["prediction"] in ("4", "5")


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["tcsh", "fish"])
def test_an_experiment_runs_straight_after_init_in_any_shell(shell):
    if not (program := shutil.which(shell)):
        pytest.skip(f"needs {shell}")
    main(["init", "my work", *FLAGS["rows"]])
    project = Project(Path("my work").resolve())
    not_activated = project.environment["PATH"].replace(str(Path(sys.executable).parent), "/none")
    command = [sys.executable, "-m", "dvc", "exp", "run", "--temp", "tables"]
    output = project.run(*command, SHELL=program, PATH=not_activated)
    assert stages_run(output) == ["code", "preflight", "tables"]
