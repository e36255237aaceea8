import huggingface_hub
import pytest
import torch

from metasense import hub
from metasense.cli import main

from helpers import edit


@pytest.fixture
def hub_is_down(monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route")

    monkeypatch.setattr(hub, "snapshot_download", refuse)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)


def test_every_missing_device_and_data_set_is_reported_at_once(
    project, error_of, hub_is_down, monkeypatch
):
    main(["profile", "cpu"])
    monkeypatch.setenv("METASENSE_DATA_DIR", str(project))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(project))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    edit(project / "params.yaml", "backend: auto", "backend: opencl")
    edit(project / "params.yaml", "device: auto", "device: cuda")
    message = error_of("stage", "preflight")
    assert "set hardware.device to auto" in message
    assert "no OpenCL device" in message
    assert "set METASENSE_DATA_DIR to a folder that holds cifar10/test.parquet" in message
    assert "Data set arc_easy is missing" in message
    assert not (project / "data").exists()


def test_each_missing_model_is_reported_with_its_param(project, error_of, hub_is_down):
    message = error_of("stage", "preflight")
    assert "experts.dinov2: Model facebook/dinov2-small is not a folder" in message
    assert "llm.models.smollm2: Model HuggingFaceTB" in message
    assert "set HF_TOKEN" in message


def test_a_bad_lora_target_stops_the_run_before_any_expert(project, error_of):
    edit(project / "params.yaml", "recipe: ours", "lora: {targets: [q_proj, query]}")
    assert "lora.targets names query" in error_of("stage", "preflight")


def test_a_probe_too_small_stops_the_run_before_any_expert(project, error_of):
    edit(project / "params.yaml", "probe: 150", "probe: 12")
    assert "images.streams.digits: an expert that learns needs 3" in error_of("stage", "preflight")


def test_a_stage_run_too_early_names_what_it_needs(project, error_of):
    assert "`dvc repro metad@digits` runs the stages before" in error_of("stage", "metad@digits")


def test_an_unknown_stage_lists_the_known_ones(project, error_of):
    assert "expert@dinov2" in error_of("stage", "expert@nope")


def test_only_an_expert_has_shards(project, error_of):
    assert "Only an expert's" in error_of("stage", "images", "--shard", "1/2")


def test_doctor_reports_each_part_even_when_one_is_broken(project, capsys, monkeypatch):
    monkeypatch.setenv("METASENSE_DATA_DIR", str(project / "absent"))
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert all(title in report for title in ("CmdStan", "OpenCL devices", "torch device"))
    assert "absent, which is not a folder" in report
