from dataclasses import replace

import pytest

from metasense.datasets.paper_examples import paper_examples
from metasense.datasets.question import write_questions
from metasense.llm.base_model import load_base_model
from metasense.llm.finetune_job import FinetuneJob
from metasense.llm.frozen_head import fit_frozen
from metasense.llm.settings import Recipe
from metasense.settings import HardwareSettings

from tiny_models import (
    CPU,
    FREE,
    LANGUAGE_MODELS,
    LIMITS,
    byte_tokenizer,
    pet_questions,
    save_language_model,
)

CHAT_TEMPLATE = (
    "{% for m in messages %}"
    "{% if m.role == 'tool' %}{{ raise_exception('No tools here') }}{% endif %}"
    "[{{ m.role }}]{{ m.content }}<end>"
    "{% endfor %}[assistant]"
)


@pytest.fixture(scope="session", params=LANGUAGE_MODELS.values())
def architecture(request, tmp_path_factory):
    """The folder of each of the paper's architectures in turn."""
    return save_language_model(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return save_language_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def chat_llama(tmp_path_factory):
    folder = save_language_model(
        "llama", tmp_path_factory.mktemp("chat"), max_position_embeddings=400
    )
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def load():
    return lambda name, hardware=CPU: load_base_model(name, hardware, LIMITS.max_length)


@pytest.fixture
def job_for(tmp_path, load):
    """A small fine-tuning, with all that it reads in place."""

    def job(model, recipe="ours", *, precision="fp32", lora=None, name="adapter", **training):
        train, validation = pet_questions(30), pet_questions(20, "validation", seed=1)
        train += [replace(question, split="train") for question in FREE]
        validation += [replace(question, split="validation") for question in FREE]
        if not (tmp_path / "frozen").exists():
            write_questions(train + validation + paper_examples([], set(), 30, 0), tmp_path / "q")
            fit_frozen(*load(model), train, validation, LIMITS)[0].save(tmp_path / "frozen")
        quick = {
            "learning_rate": 0.01,
            "warmup_steps": 1,
            "epochs": 2,
            "batch_size": 4,
            "accumulation": 2,
        }
        return FinetuneJob(
            model=model,
            recipe=Recipe(recipe=recipe, lora=lora or {}, training=quick | training),
            limits=LIMITS,
            hardware=HardwareSettings(device="cpu", precision=precision),
            questions=tmp_path / "q",
            frozen=tmp_path / "frozen",
            checkpoint=tmp_path / f"{name}.safetensors",
            adapter=tmp_path / name,
        )

    return job
