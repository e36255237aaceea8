"""The stored adapter, and its users: Assistant, `metasense ask` and `metasense train`."""

import json
import subprocess
import sys
from dataclasses import asdict

import pandas as pd
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.llm import Assistant
from metasense.llm import finetune_job as job
from metasense.llm.answer_trials import answer_questions
from metasense.llm.heads import Verifier

from tiny_models import FREE, LIMITS, QUESTIONS, pet_questions

PETS = ["Pet 9?", ["mud", "cow", "ink"]]


@pytest.fixture
def adapter(llama, job_for):
    job.run_job(work := job_for(llama, epochs=1))
    return work.adapter


@pytest.mark.parametrize("recipe", ["ours", "paper"])
def test_a_reloaded_adapter_gives_the_same_confidences(
    architecture, job_for, load, monkeypatch, recipe
):
    trained, save = [], job.save_adapter
    monkeypatch.setattr(job, "save_adapter", lambda *given: trained.extend(given) or save(*given))
    job.run_job(work := job_for(architecture, recipe, epochs=1))
    model, head, card, _ = trained
    assert isinstance(head, Verifier) == (recipe == "ours")
    questions, assistant = QUESTIONS + FREE, Assistant(work.adapter, none_right=0, precision="fp32")
    before = answer_questions(
        "x", model, load(architecture)[1], head, questions, card.rule, LIMITS
    ).frame
    before = before[before["expert"] == "x_head"]
    after = pd.DataFrame(assistant.ask(question.text, question.choices) for question in questions)
    assert after["answer"].tolist() == before["prediction"].tolist()
    assert after["confidence"].tolist() == pytest.approx(before["confidence"].tolist(), abs=1e-3)


@pytest.mark.slow
def test_the_command_gives_the_same_reply_in_a_new_process(adapter):
    flags = ["ask", PETS[0], *(f"--choice={c}" for c in PETS[1]), "--adapter", adapter, "--json"]
    script = "import sys; from metasense.cli import main; sys.exit(main())"
    printed = json.loads(subprocess.check_output([sys.executable, "-c", script, *flags]))
    expected = asdict(Assistant(adapter).ask(*PETS))
    assert printed.pop("flags") == list(expected.pop("flags"))
    assert printed == pytest.approx(expected)


def test_peft_alone_loads_the_adapter(llama, adapter):
    base, tokens = (
        transformers.AutoModelForCausalLM.from_pretrained(llama),
        torch.tensor([[5, 6, 7]]),
    )
    before = base(tokens).logits
    assert not torch.equal(peft.PeftModel.from_pretrained(base, adapter)(tokens).logits, before)
    assert {file.suffix for file in adapter.iterdir()} == {".json", ".safetensors"}


def test_it_abstains_reranks_and_gates(adapter):
    plain = Assistant(adapter).ask(*PETS)
    silent = Assistant(adapter, abstain_below=min(plain.confidence + 1e-6, 1)).ask(*PETS)
    assert (silent.answer, silent.abstained, silent.best_guess) == (None, True, plain.answer)
    assert Assistant(adapter, rerank=True).ask(*PETS).answer == "cow"
    assert Assistant(adapter, gate=1).ask(*PETS) == plain != Assistant(adapter, gate=0).ask(*PETS)


@pytest.mark.parametrize(
    "asked", [[" "], ["Why?", "ab"], ["Why?", ["a", " a"]], ["Why?", ["a", ""]], ["\udcff"]]
)
def test_a_bad_question_is_refused(adapter, asked):
    with pytest.raises(MetasenseError, match=r"question|choices"):
        Assistant(adapter).ask(*asked)


def test_an_adapter_trained_without_the_confidence_loss_states_none(llama, job_for):
    job.run_job(work := job_for(llama, "paper", epochs=1, confidence_weight=0))
    with pytest.raises(MetasenseError, match="alpha = 0"):
        Assistant(work.adapter)


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
@pytest.mark.parametrize("file", ["adapter_model.safetensors", "confidence_head.safetensors"])
def test_missing_weights_raise(adapter, file):
    path = adapter / file
    save_file({name: weight.clone() for name, weight in sorted(load_file(path).items())[:-1]}, path)
    with pytest.raises(MetasenseError, match="damaged"):
        Assistant(adapter)
    path.unlink()
    with pytest.raises(MetasenseError, match=f"lacks {file}"):
        Assistant(adapter)


def test_users_train_on_their_own_file(llama, tmp_path, capsys):
    rows = [[q.text, *q.choices, "ABC"[q.answer]] for q in pet_questions(40)]
    pd.DataFrame(rows, columns=["Question", "A", "B", "C", "Answer"]).to_csv(
        tmp_path / "q.csv", index=False
    )
    command = ["train", str(tmp_path / "q.csv"), "--model", llama, "--out"]
    assert main([*command, str(tmp_path)]) == 1
    assert "is not an adapter" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "mine")]) == 0
    assert {path.name for path in tmp_path.iterdir()} == {"q.csv", "mine"}
    assistant = Assistant(tmp_path / "mine", rerank=True)
    assert assistant.ask(*PETS).answer == "cow"
    with pytest.raises(MetasenseError, match="never seen a question without choices"):
        assistant.ask("Why?")


def test_ask_without_an_adapter_says_how_to_get_one(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["ask", "Why?"]) == 1
    assert "--adapter" in capsys.readouterr().err
