"""What goes wrong only on a GPU, or in 16 bits, brought about on the CPU."""

import json
import socket
import subprocess
from dataclasses import replace

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from simulated_mps import SimulatedMps

from metasense.errors import MetasenseError
from metasense.hardware import Hardware
from metasense.llm import Assistant, finetune_job, training
from metasense.llm.adapter import load_adapter
from metasense.llm.answer_trials import answer_questions
from metasense.llm.finetune_job import RECORD_FILE, run_job
from metasense.llm.frozen_head import FrozenFit, fit_frozen
from metasense.llm.generation import generate
from metasense.llm.lora import attach_lora
from metasense.llm.packing import tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.settings import LoraSettings, TrainingSettings
from metasense.settings import HardwareSettings

from tiny_models import CPU, FREE, LIMITS, QUESTIONS, pet_questions

MPS = Hardware(torch.device("mps"))
FP16 = replace(CPU, precision="fp16")
# As torch words them.
OUT_OF_MEMORY = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 112.00 MiB"),
    RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GiB, max allowed: 18.1 GiB)"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


def on_mps(job, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    return job.model_copy(update={"hardware": HardwareSettings(device="mps", precision="fp32")})


@pytest.mark.parametrize(
    "mistake",
    [torch.Tensor.double, torch.Tensor.numpy, torch.ones(2).add, lambda x: torch.ones(2)[x > 0]],
)
def test_the_simulated_device_refuses_what_a_real_one_does(mistake):
    with SimulatedMps():
        mistake(torch.ones(2, device="mps").cpu())
        with pytest.raises((RuntimeError, TypeError), match=r"mps|MPS|same device|indices"):
            mistake(torch.ones(2).to("mps") * 2)


@pytest.mark.parametrize("recipe", ["ours", "paper"])
def test_training_and_answering_work_on_mps(llama, job_for, load, monkeypatch, recipe):
    job = on_mps(job_for(llama, recipe, epochs=1), monkeypatch)

    def trials(hardware):
        base, tokenizer = load(llama, hardware)
        model, head = load_adapter(base, job.adapter)
        questions = QUESTIONS + FREE
        return answer_questions(
            "x", model, tokenizer, head, questions, "sum", LIMITS, prompted=True
        )

    with SimulatedMps() as device:
        run_job(job)
        assert device.operations > 1000
        run_job(job)  # resumes from the last checkpoint
        found = trials(MPS)
        reply = Assistant(job.adapter, precision="fp32").ask("Pet?", ["cat", "pen"])
    pd.testing.assert_frame_equal(found.frame, trials(CPU).frame, atol=1e-4)
    on_cpu = Assistant(job.adapter, device="cpu", precision="fp32").ask("Pet?", ["cat", "pen"])
    assert reply.confidence == pytest.approx(on_cpu.confidence, abs=1e-4)


def test_the_frozen_head_is_fitted_on_mps(llama, load):
    def inputs(hardware):
        questions = pet_questions(8) + FREE
        return fit_frozen(*load(llama, hardware), questions, questions, LIMITS)[1].inputs

    with SimulatedMps():
        found = inputs(MPS)
    torch.testing.assert_close(found, inputs(CPU), atol=1e-3, rtol=0)


def test_training_asks_the_hub_for_no_kernels(llama, load, monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    assert not load(llama)[0].train().use_kernels


def test_fp16_trains_fp32_adapter_weights_along_fp32s_course(llama, job_for, load):
    jobs = [job_for(llama, precision=p, name=p, learning_rate=1e-3) for p in ("fp32", "fp16")]
    for job in jobs:
        run_job(job)
    exact, halved = (json.loads((job.adapter / RECORD_FILE).read_text()) for job in jobs)
    assert halved["history"]["loss"] == pytest.approx(exact["history"]["loss"], abs=2e-3)
    assert halved["history"]["loss"] != exact["history"]["loss"]
    weights = load_file(jobs[1].adapter / "adapter_model.safetensors").values()
    assert {weight.dtype for weight in weights} == {torch.float32}
    assert load(llama, FP16)[0].dtype == torch.float16


@pytest.mark.parametrize("weight", [1e-6, 1e4], ids=["underflow", "overflow"])
def test_loss_scaling_keeps_gradients_within_fp16(llama, job_for, load, monkeypatch, weight):
    frozen = FrozenFit.load(job_for(llama).frozen, 32)
    settings = TrainingSettings(
        language_weight=weight, confidence_weight=0, epochs=1, max_grad_norm=1e9
    )

    def gradient(hardware):
        torch.manual_seed(0)
        model = attach_lora(load(llama, hardware)[0], LoraSettings(dropout=0))
        training.train(model, frozen.head, frozen.examples[:8], settings)
        return torch.cat([w.grad.flatten() for w in model.parameters() if w.requires_grad])

    exact = gradient(CPU)
    assert (gradient(FP16) - exact).norm() < 0.03 * exact.norm()
    monkeypatch.setattr(training, "_FIRST_LOSS_SCALE", 1.0)
    if weight < 1:
        assert (gradient(FP16) - exact).norm() > 0.3 * exact.norm()


def test_outputs_that_overflow_fp16_are_never_graded(llama, load):
    model, tokenizer = load(llama, FP16)
    model.model.layers[0].mlp.down_proj.weight.data *= 1e5
    for questions in (QUESTIONS, FREE):
        with pytest.raises(MetasenseError, match=r"not finite.* bf16 or fp32"):
            answer_questions("x", model, tokenizer, None, questions, "sum", LIMITS)


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
@pytest.mark.parametrize("place", ["LlamaForCausalLM.to", "LlamaModel.forward"])
def test_a_model_that_does_not_fit_is_named_as_such(llama, load, monkeypatch, error, place):
    monkeypatch.setattr(f"transformers.{place}", raising(error))
    with pytest.raises(MetasenseError, match=r"^Out of memory while loading .* smaller model"):
        load(llama)


def test_another_failure_of_the_device_keeps_its_cause(llama, load, monkeypatch):
    error = RuntimeError("CUDA error: no kernel image is available")
    monkeypatch.setattr("transformers.LlamaModel.forward", raising(error))
    with pytest.raises(MetasenseError, match="first question, on cpu, fp32: CUDA error: no kernel"):
        load(llama)


def test_a_batch_that_does_not_fit_names_what_to_lower(llama, job_for, load):
    frozen = FrozenFit.load(job_for(llama).frozen, 32)
    model, tokenizer = load(llama)
    model.model.norm.register_forward_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(MetasenseError, match=r"^Out of memory while scoring.* llm\.limits"):
        score_choices(model, tokenize(QUESTIONS, tokenizer, LIMITS))
    with pytest.raises(MetasenseError, match=r"^Out of memory while writing.* llm\.limits"):
        generate(model, tokenizer, tokenize(FREE, tokenizer, LIMITS), 2)
    model = attach_lora(model, LoraSettings())
    with pytest.raises(MetasenseError, match=r"^Out of memory while training.* training\.batch"):
        training.train(model, frozen.head, frozen.examples, TrainingSettings())


@pytest.mark.parametrize("loopback", ["lo", "lo0"])
def test_processes_talk_on_the_systems_loopback_interface(llama, job_for, monkeypatch, loopback):
    job, environments = job_for(llama, processes=2), []

    def launch(command, env):
        environments.append(env)
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(finetune_job.subprocess, "run", launch)
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "en0"), (2, loopback)])
    run_job(job)
    assert environments[0]["GLOO_SOCKET_IFNAME"] == loopback
    monkeypatch.setattr(socket, "if_nameindex", lambda: [(1, "ethernet_0")])
    with pytest.raises(MetasenseError, match=r"Set training\.processes to 1"):
        run_job(job)


def test_a_macs_one_gpu_takes_one_process(llama, job_for, monkeypatch):
    with pytest.raises(MetasenseError, match="2 processes need as many GPUs"):
        run_job(on_mps(job_for(llama, processes=2), monkeypatch))
