"""Files that a release wrote, in tests/stored. They stay as they are, and must open for good."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from metasense.llm import Assistant
from metasense.llm.heads import load_verifier, save_head
from metasense.monitoring.inbox import count_new_files
from metasense.monitoring.ledger import open_ledger
from metasense.monitoring.watch import MonitorSettings
from metasense.pipeline.params_file import load_params
from metasense.tracking import outbox
from metasense.trials.stored import read_stored

from projects import Project
from streams import falling_expert
from tiny_models import save_language_model

STORED = Path(__file__).with_name("stored")


def save_base_model(folder):
    """The adapter's. NumPy's old generator gives the same weights in every version."""
    model = transformers.AutoModelForCausalLM.from_pretrained(save_language_model("llama", folder))
    rng = np.random.RandomState(0)
    for _, weight in sorted(model.named_parameters()):
        weight.data = torch.tensor(rng.normal(weight.ndim == 1, 0.2, weight.shape)).float()
    model.save_pretrained(folder)


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_format_1_adapter_gives_its_replies():
    save_base_model("base")
    assistant = Assistant(STORED / "adapter-1", precision="fp32")
    for question, choices, answer, confidence in json.loads((STORED / "replies.json").read_bytes()):
        reply = assistant.ask(question, choices)
        assert (reply.answer, reply.confidence) == (answer, pytest.approx(confidence, abs=1e-3))
        assert "unchecked_input" in reply.flags


def test_a_format_1_head_can_be_saved_again(tmp_path):
    head = load_verifier(STORED / "adapter-1/confidence_head.safetensors", 32)
    save_head(head, tmp_path / "head")
    again = load_verifier(tmp_path / "head", 32)
    torch.testing.assert_close(again.state_dict(), head.state_dict(), equal_nan=True)
    assert not again.can_doubt_all_choices


def test_a_format_2_adapter_gives_its_replies():
    save_base_model("base")
    assistant = Assistant(STORED / "adapter-2", precision="fp32")
    for question, choices, *expected in json.loads((STORED / "replies-2.json").read_bytes()):
        reply = assistant.ask(question, choices)
        assert [reply.answer, pytest.approx(reply.confidence, abs=1e-3), reply.flags] == expected


def test_format_1_params_and_trials_open_whole():
    assert load_params(STORED / "params-1.yaml").experts["own"].model == "models/own.py:features"
    table = read_stored(STORED / "trials-1.parquet")
    assert (table.classes, table.frame.shape) == (("blue", "green", "red"), (5, 9))


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_monitor_goes_on_counting(tmp_path, version):
    shutil.copytree(STORED / f"monitor-{version}", "state")
    falling_expert(10, at=10, seed=1).to_csv("next.csv")
    with open_ledger(tmp_path / "state") as ledger:
        assert ledger.entry("first.csv").sha256
        count_new_files(tmp_path, ledger, MonitorSettings(settle_seconds=0))
        assert [update["items"] for update in ledger.waiting("windows").values()] == [60, 70]


def test_a_format_1_record_is_sent(tmp_path):
    shutil.copytree(STORED / "record-1", ".mlflow/outbox/1-1")
    assert outbox.send() == 1
    (run,) = Project(tmp_path).runs()
    assert (run.data.params, run.data.metrics) == ({"seed": "0"}, {"accuracy": 0.5})
