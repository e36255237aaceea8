import json
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from metasense.errors import MetasenseError
from metasense.llm.adapter import load_adapter, save_adapter
from metasense.llm.answering import answer_questions
from metasense.llm.settings import LoraSettings, TrainingSettings
from metasense.llm.training import finetune

from import_graph import ROOT
from tiny_models import QUESTIONS

RELOAD = """
import sys
from pathlib import Path
from metasense.llm.adapter import load_adapter
from metasense.llm.answering import answer_questions
from metasense.llm.base_model import load_base_model
from metasense.llm.packing import tokenize
from tiny_models import CPU, QUESTIONS

base, tokenizer = load_base_model(sys.argv[1], CPU, 128)
tuned = load_adapter(base, Path(sys.argv[2]))
trials = answer_questions(*tuned, QUESTIONS, tokenize(QUESTIONS, tokenizer, 128), 4)
print(trials.frame["score"].tolist())
"""


@pytest.fixture
def train_and_save(load, tmp_path):
    def scores_before_saving(name):
        base, questions = load(name)
        settings = TrainingSettings(learning_rate=0.02, warmup_steps=0)
        model, head, _ = finetune(base, questions, LoraSettings(), settings)
        save_adapter(model, head, name, tmp_path / "adapter")
        return answer_questions(model, head, QUESTIONS, questions, 4).frame["score"].tolist()

    return scores_before_saving


def test_a_reloaded_adapter_gives_the_same_scores(architecture, train_and_save, load, tmp_path):
    before = train_and_save(architecture)
    base, questions = load(architecture)
    tuned = load_adapter(base, tmp_path / "adapter")
    after = answer_questions(*tuned, QUESTIONS, questions, 4).frame["score"].tolist()
    assert after == pytest.approx(before, abs=1e-5)


def test_it_does_so_in_a_new_process(llama, train_and_save, tmp_path):
    before = train_and_save(llama)
    command = [sys.executable, "-c", RELOAD, llama, tmp_path / "adapter"]
    after = json.loads(subprocess.check_output(command, cwd=ROOT / "tests"))
    assert after == pytest.approx(before, abs=1e-5)
    assert {file.suffix for file in (tmp_path / "adapter").iterdir()} == {".json", ".safetensors"}


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
@pytest.mark.parametrize("file", ["adapter_model.safetensors", "confidence_head.safetensors"])
def test_missing_weights_raise(llama, train_and_save, load, tmp_path, file):
    train_and_save(llama)
    path = tmp_path / "adapter" / file
    kept = {name: weight.clone() for name, weight in sorted(load_file(path).items())[:-1]}
    save_file(kept, path)
    with pytest.raises(MetasenseError, match="damaged"):
        load_adapter(load(llama)[0], path.parent)
    path.unlink()
    with pytest.raises(MetasenseError, match=f"lacks {file}"):
        load_adapter(load(llama)[0], path.parent)
