import json

import pandas as pd
import pytest
from dvc.repo import Repo

from metasense.cli import main
from metasense.datasets.question_splits import build_questions, question_files
from metasense.datasets.ragtruth import read_ragtruth
from metasense.errors import MetasenseError
from metasense.pipeline.graph import graph_for
from metasense.pipeline.params_file import load_params
from metasense.pipeline.summaries import grounding_blocks
from metasense.report.grounding_tables import grounding_section
from metasense.report.page import write_page
from metasense.scoring import Scorer
from metasense.scoring.evaluation import held_out_trials, results_table
from metasense.scoring.examples import read_examples
from metasense.stages import grounding

from helpers import profile_path


def value(results, system, measure, test="new sources"):
    chosen = results.query("system == @system and measure == @measure and test == @test")
    return chosen.iloc[0]


@pytest.mark.slow
def test_the_stage_trains_a_head_that_score_uses(
    write_ragtruth, reader_folder, tmp_path, monkeypatch, capsys
):
    write_ragtruth(40)
    monkeypatch.chdir(tmp_path)
    section = {"grounding.pets": {"reader": reader_folder, "folds": 2}}
    params = load_params(profile_path("quick"), section | {"hardware.precision": "fp32"})
    outcome = grounding.run(params, "pets")
    assert outcome.metrics["new_sources"]["all"]["head"]["auroc"] > 0.95
    results = pd.read_csv("data/grounding/pets/results.csv")
    assert value(results, "head", "span_f1")["value"] > 0.8
    assert value(results, "head", "auroc", "new task")["value"] > 0.9
    assert value(results, "length", "auroc")["head_minus_lower"] > 0
    assert "their figure" in "".join(grounding_blocks(params, "pets"))
    write_page(page := tmp_path / "page.html", "Pets", [grounding_section("pets", results)])
    assert "80 responses" in page.read_text()
    assert f"{value(results, 'length', 'brier')['value']:.3f} [" in page.read_text()
    trials = pd.read_csv("data/grounding/pets/trials.csv")
    assert trials.groupby("source")["fold"].nunique().max() == 1

    head, context = "data/grounding/pets/head.safetensors", "The cat eats hay. It sleeps all day."
    response = "The cat eats hay. One owl hid nuts."
    flags = ["--head", head, "--context", context, "--response", response, "--json"]
    assert main(["score", *flags]) == 0
    (score,) = json.loads(capsys.readouterr().out)
    assert score["confidence"] < 0.5
    assert "owl hid" in score["spans"][0]["text"]
    assert Scorer(head=head).score([{"context": context, "response": context}])[0].confidence > 0.5


@pytest.mark.slow
def test_labels_at_random_give_no_skill_on_new_sources(write_ragtruth, reader):
    write_ragtruth(60, true_labels=False)
    examples = read_examples(reader, read_ragtruth(60, seed=0))
    results = results_table(held_out_trials(examples, n_folds=2, seed=0), seed=0)
    assert value(results, "head", "auroc")["value_lower"] < 0.5


def test_a_label_outside_its_response_is_refused(write_ragtruth):
    file = write_ragtruth(2) / "response.jsonl"
    file.write_text(file.read_text().replace('"end": ', '"end": 9'))
    with pytest.raises(MetasenseError, match="line 2: a label lies outside"):
        read_ragtruth(2, seed=0)


def test_ragtruth_has_its_tasks_and_labels(data_dir):
    sources = read_ragtruth(450, seed=0)
    assert {source.task for source in sources} == {"QA", "Summary", "Data2txt"}
    assert all(bool(source.question) == (source.task == "QA") for source in sources)
    marked = [bool(response.unsupported) for source in sources for response in source.responses]
    assert sum(marked) / len(marked) == pytest.approx(0.42, abs=0.04)


def test_params_that_name_the_earlier_judge_open_and_say_what_replaced_it(caplog):
    plain = load_params(profile_path("quick")).questions
    changes = {"questions.sources.ragtruth": {"test": 150}, "llm.limits.long_max_length": 640}
    earlier = load_params(profile_path("quick"), changes).questions
    assert build_questions(earlier) == build_questions(plain)
    assert question_files(earlier) == []
    assert "`grounding` stage" in caplog.text


@pytest.mark.parametrize("section", ["", "\ngrounding:\n  mine: {reader: some/model}\n"])
def test_a_project_has_the_stage_only_with_its_section(section, tmp_path):
    (tmp_path / "params.yaml").write_bytes(profile_path("quick").read_bytes() + section.encode())
    (tmp_path / "dvc.yaml").write_text(graph_for(["images", "questions"]), encoding="utf-8")
    with Repo.init(str(tmp_path), no_scm=True) as repo:
        names = {stage.name for stage in repo.index.stages}
    assert names == set(load_params(tmp_path / "params.yaml").stages())
    assert ("grounding@mine" in names) == bool(section)
