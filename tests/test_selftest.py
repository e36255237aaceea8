"""`metasense doctor --test` passes sound paths, and catches each when it is broken."""

import json
import socket
import sys

import numpy as np
import pytest
import torch
from opencl_loaders import wrapped_loader
from simulated_mps import SimulatedMps

from metasense.cli import main
from metasense.hardware import Hardware
from metasense.llm import decoding, scoring, training
from metasense.scoring import attention
from metasense.selftest import images, language, machine, opencl, parts, torch_targets
from metasense.selftest.checks import Run, Target, compare
from metasense.stan.opencl import list_devices
from metasense.stan.toolchain import ensure_pocl, ensure_toolchain, pocl_vendors


@pytest.fixture
def doctor(monkeypatch, capsys):
    """It runs some parts on small problems with no network, and gives the exit status and rows."""
    monkeypatch.setattr(language, "ARCHITECTURES", ["llama"])
    monkeypatch.setattr(language, "QUESTIONS", 4)
    monkeypatch.setattr(images, "MODELS", {"efficientnet": images.MODELS["efficientnet"]})
    monkeypatch.setattr(images, "IMAGES_WITHOUT", 2)
    monkeypatch.setattr(images, "IMAGES_WITH_GPU", 2)
    monkeypatch.setattr(opencl, "TABLES", 10)
    monkeypatch.setattr(opencl, "SINGLE_TRIALS", 1500)
    monkeypatch.setattr(opencl, "FIT_SUBJECTS", 4)
    monkeypatch.setattr(machine, "list_devices", list)
    connections = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: connections.append(address))

    def run(*modules):
        monkeypatch.setattr(parts, "PARTS", {module: module for module in modules})
        status = main(["doctor", "--test", "--json"])
        printed = capsys.readouterr()
        report = json.loads(printed.out, parse_constant=pytest.fail)
        assert (report["passed"], connections) == (status == 0, [])
        run.table = printed.err
        return status, report["checks"]

    return run


@pytest.fixture
def _in_bf16_alone(monkeypatch):
    settings = torch_targets.CPU.model_copy(update={"precision": "bf16"})
    for module in (images, language):
        monkeypatch.setattr(
            module, "torch_targets", lambda limits: [Target("bf16", settings, limits["bf16"])]
        )


def named(rows, status):
    return {row["check"].partition(",")[0] for row in rows if row["status"] == status}


@pytest.mark.slow
def test_without_a_gpu_it_says_so_and_compares_16_bits(doctor, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, rows = doctor("language")
    assert (status, named(rows, "ok")) == (
        0,
        {"scoring", "generation", "training", "paper's training", "responses", "contexts"},
    )
    assert "cpu, fp16" in {row["device"] for row in rows}
    assert all(row["difference"] > 0 and row["speed"] > 0 for row in rows)
    assert "No GPU was tested." in doctor.table


@pytest.mark.slow
def test_every_torch_path_runs_on_a_simulated_gpu(doctor, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(language, "WIDTH_WITH_GPU", 128)
    with SimulatedMps():
        status, rows = doctor("images", "language")
    assert (status, len(rows)) == (0, 14), doctor.table
    assert {row["device"] for row in rows} == {"mps, fp32", "mps, fp16"}


def forget_the_cache(monkeypatch):
    sound = decoding._read_newest_tokens

    def broken(tree, drafts):
        if tree.model.dtype != torch.float32:
            tree._cache.layers[-1].values.zero_()
        return sound(tree, drafts)

    monkeypatch.setattr(decoding, "_read_newest_tokens", broken)


def lose_the_gradients(monkeypatch):
    sound = training.accumulate_gradients

    def broken(model, *rest):
        with torch.set_grad_enabled(model.dtype == torch.float32):
            return sound(model, *rest)

    monkeypatch.setattr(training, "accumulate_gradients", broken)


def let_a_context_be_read_backwards(monkeypatch):
    sound = attention._causal_weights

    def broken(queries, keys):
        return sound(queries, keys if keys.dtype == torch.float32 else keys.flip(1))

    monkeypatch.setattr(attention, "_causal_weights", broken)


def hide_the_prompts_start(monkeypatch):
    sound = scoring.additive_mask

    def broken(visible, dtype):
        mask = sound(visible, dtype)
        if dtype != torch.float32 and mask.shape[-1] > 40:
            mask[..., 10:, :10] = torch.finfo(dtype).min
        return mask

    monkeypatch.setattr(scoring, "additive_mask", broken)


@pytest.mark.usefixtures("_in_bf16_alone")
def test_broken_generation_training_and_reading_are_caught(doctor, monkeypatch):
    let_a_context_be_read_backwards(monkeypatch)
    forget_the_cache(monkeypatch)
    lose_the_gradients(monkeypatch)
    status, rows = doctor("language")
    assert (status, named(rows, "ok")) == (1, {"scoring", "responses"})
    assert all(row["difference"] > row["limit"] for row in rows if row["status"] == "failed")
    assert "error: These checks failed: generation, llama; training, llama" in doctor.table


@pytest.mark.slow
@pytest.mark.usefixtures("_in_bf16_alone")
def test_a_broken_mask_and_broken_image_inference_are_caught(doctor, monkeypatch):
    assert doctor("images")[0] == 0
    hide_the_prompts_start(monkeypatch)
    sound = Hardware.autocast

    class SwappedColours(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), options=None):
            if function is torch.conv2d and arguments[0].shape[1] == 3:
                arguments = (arguments[0].flip(1), *arguments[1:])
            return function(*arguments, **options or {})

    monkeypatch.setattr(
        Hardware, "autocast", lambda h: sound(h) if h.precision == "fp32" else SwappedColours()
    )
    status, rows = doctor("images", "language")
    assert (status, [row["reason"] for row in rows[:2]]) == (1, ["It disagrees with the CPU."] * 2)
    assert "generation" in named(rows, "ok")


def test_a_crash_or_a_nan_fails_its_own_row_alone():
    def work(place):
        return Run({"x": [0, 1, np.nan if place == 2 else 2]}, speed=1 / place)

    targets = [Target(str(place), place, 0.1) for place in (0, 2, 3)]
    rows = list(compare("check", "units", lambda: work, 1, targets))
    assert [row.status for row in rows] == ["failed", "failed", "ok"]
    assert rows[0].reason == "ZeroDivisionError: division by zero."


def test_what_is_absent_is_skipped_and_not_installed(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("METASENSE_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setitem(sys.modules, "timm", None)
    status, rows = doctor("opencl", "images")
    assert (status, [row["status"] for row in rows]) == (0, ["skipped", "skipped"])
    assert "CmdStan is absent" in rows[0]["reason"]
    assert "[vision]" in rows[1]["reason"]
    assert list(tmp_path.iterdir()) == []


def test_the_next_part_runs_after_one_that_fails(doctor, monkeypatch):
    monkeypatch.setattr(opencl, "run", lambda _: 1 / 0)
    monkeypatch.setitem(sys.modules, "timm", None)
    status, rows = doctor("opencl", "images")
    assert (status, [row["status"] for row in rows]) == (1, ["failed", "skipped"])


# A loader that passes all on to the real one, but shrinks the numbers that come back.
FAULTY_LOADER = """
#include <dlfcn.h>
#include <stddef.h>
typedef int Read(void*, void*, unsigned, size_t, size_t, double*, unsigned, void*, void*);
int clEnqueueReadBuffer(void* a, void* b, unsigned c, size_t d, size_t size, double* values,
                        unsigned e, void* f, void* g) {
  Read* read = (Read*)dlsym(dlopen(LOADER, RTLD_NOW), "clEnqueueReadBuffer");
  int status = read(a, b, c, d, size, values, e, f, g);
  for (size_t i = 0; i < size / sizeof(double); ++i) values[i] *= 0.3;
  return status;
}
"""


@pytest.mark.slow
def test_opencl_passes_on_pocl_and_fails_on_a_faulty_driver(doctor, monkeypatch, tmp_path):
    ensure_toolchain()
    ensure_pocl()
    monkeypatch.setenv("OCL_ICD_VENDORS", str(pocl_vendors()))
    status, rows = doctor("opencl")
    assert (status, [row["status"] for row in rows]) == (0, ["ok"] * 4), doctor.table

    faulty = wrapped_loader(list_devices()[0], FAULTY_LOADER, tmp_path)
    monkeypatch.setattr("metasense.stan.opencl.list_devices", lambda: [faulty])
    status, rows = doctor("opencl")
    assert (status, [row["reason"] for row in rows]) == (1, ["It disagrees with the CPU."] * 4)
