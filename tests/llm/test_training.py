import json
import math

import pytest
import torch
from safetensors.torch import load_file

from metasense.datasets.question import Question
from metasense.errors import MetasenseError
from metasense.llm import training
from metasense.llm.adapter import load_adapter
from metasense.llm.answer_trials import answer_questions
from metasense.llm.finetune_job import RECORD_FILE, run_job
from metasense.llm.frozen_head import FrozenFit, TrainingExample
from metasense.llm.heads import PaperHead
from metasense.llm.lora import attach_lora, resolve_targets
from metasense.llm.losses import accumulate_gradients
from metasense.llm.packing import tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.settings import LoraSettings, Recipe, TrainingSettings

from helpers import profile
from tiny_models import LIMITS, pet_questions


def history_of(job):
    run_job(job)
    return json.loads((job.adapter / RECORD_FILE).read_text())["history"]


def assert_same_weights(first, second, tolerance=0.0):
    for name in ("adapter_model.safetensors", "confidence_head.safetensors"):
        pair = (load_file(job.adapter / name) for job in (first, second))
        torch.testing.assert_close(*pair, atol=tolerance, rtol=tolerance)


def test_the_paper_profile_has_the_papers_hyperparameters():
    paper = profile("paper").llm.tuned["llama3-paper"]
    assert (paper.lora.rank, paper.lora.alpha, paper.lora.dropout) == (8, 16, 0.1)
    assert (paper.lora.targets, paper.lora.from_depth) == (["q_proj", "v_proj", "o_proj"], 0)
    settings = paper.training
    assert (settings.confidence_weight, settings.learning_rate, settings.epochs) == (0.1, 3e-4, 3)
    assert (settings.batch_size, settings.accumulation, settings.warmup_steps) == (2, 8, 100)
    assert (settings.weight_decay, settings.max_grad_norm) == (0.01, 1)


def test_our_head_learns_which_answers_are_right_on_every_architecture(architecture, job_for, load):
    run_job(job := job_for(architecture))
    base, tokenizer = load(architecture)
    model, head = load_adapter(base, job.adapter)
    trials = answer_questions(
        "x", model, tokenizer, head, pet_questions(40, "test", 2), "sum", LIMITS
    ).frame
    own, reranked = (trials[trials["expert"] == name] for name in ("x_head", "x_reranked"))
    assert ((own["confidence"] - own["correct"]) ** 2).mean() < 0.05
    assert reranked["correct"].mean() > 0.9 > own["correct"].mean()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_the_papers_recipe_lowers_both_losses(llama, job_for, precision):
    history = history_of(job_for(llama, "paper", precision=precision, epochs=8))
    for name in ("language_loss", "confidence_loss"):
        assert sum(history[name][-4:]) < 0.85 * sum(history[name][:4])


def test_the_anchor_keeps_the_answers_where_they_were(llama, job_for):
    loose, held = (
        history_of(
            job_for(llama, anchor_weight=weight, language_weight=0.1, epochs=4, learning_rate=0.002)
        )
        for weight in (0, 20)
    )
    assert held["anchor_loss"][0] == pytest.approx(0, abs=1e-8)
    assert held["anchor_loss"][-1] < 0.1 * loose["anchor_loss"][-1]


@pytest.mark.parametrize(("labels", "target"), [("set_values", 0.7), ("binary", 1)])
def test_the_papers_loss_is_the_language_loss_plus_alpha_times_bce(llama, load, labels, target):
    (model, tokenizer), head = load(llama), PaperHead(32, 8)
    examples = [Question("q", "", "Why?", ["so"], answer, set_confidence=0.7) for answer in (0, -1)]
    right, wrong = tokenize(examples, tokenizer, LIMITS)
    masked = torch.tensor([[-100] * len(right.prompt) + right.choices[0]])
    language = model(torch.tensor([right.prompt + right.choices[0]]), labels=masked).loss.item()
    p = head(score_choices(model, [right]), None).sigmoid().item()
    settings = TrainingSettings(labels=labels)
    parts = accumulate_gradients(model, head, [TrainingExample(right)], settings).tolist()
    bce = -target * math.log(p) - (1 - target) * math.log(1 - p)
    assert parts == pytest.approx([language, bce, 0], abs=1e-4)
    assert accumulate_gradients(model, head, [TrainingExample(wrong)], settings)[0] == 0


def test_gradients_do_not_depend_on_how_a_step_is_batched(llama, job_for, load):
    frozen = FrozenFit.load(job_for(llama).frozen, 32)
    model = attach_lora(load(llama)[0], LoraSettings(dropout=0))
    weights = [w for w in model.parameters() if w.requires_grad]
    for weight in weights:
        weight.data.normal_(std=0.05)

    def gradient(batch_size):
        model.zero_grad()
        settings = TrainingSettings(batch_size=batch_size, anchor_weight=1)
        accumulate_gradients(model, frozen.head, frozen.examples[-16:], settings)
        return torch.cat([weight.grad.flatten() for weight in weights])

    whole = gradient(16)
    assert whole.norm() > 0.01
    for batch_size in (1, 2, 3):
        torch.testing.assert_close(gradient(batch_size), whole, atol=1e-4, rtol=1e-3)


def test_the_seed_decides_the_course_and_gradient_checkpointing_does_not(llama, job_for):
    def losses(**options):
        return history_of(job_for(llama, "paper", epochs=1, **options))["loss"]

    assert losses() == pytest.approx(losses(gradient_checkpointing=True), abs=1e-5)
    assert losses() != losses(seed=1)


@pytest.mark.parametrize("recipe", ["ours", "paper"])
def test_an_interrupted_training_resumes_to_the_same_adapter(llama, job_for, monkeypatch, recipe):
    whole, cut = (
        job_for(llama, recipe, name=name, checkpoint_every=2) for name in ("whole", "cut")
    )
    run_job(whole)
    steps = []

    def stopping_once(*arguments):
        steps.append(arguments)
        if len(steps) == 6:
            raise KeyboardInterrupt
        return accumulate_gradients(*arguments)

    monkeypatch.setattr(training, "accumulate_gradients", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        run_job(cut)
    assert not cut.adapter.exists()
    assert len(history_of(cut)["loss"]) == 8
    assert len(steps) == 6 + 4
    assert_same_weights(whole, cut)


def test_a_damaged_checkpoint_starts_the_training_over(llama, job_for, caplog):
    job = job_for(llama)
    job.checkpoint.write_bytes(b"half of a file")
    assert len(history_of(job)["loss"]) == 8
    assert "starts over" in caplog.text


@pytest.mark.slow
def test_two_processes_train_the_adapter_that_one_does(llama, job_for):
    one, two = (
        job_for(llama, name=f"by{n}", processes=n, epochs=1, learning_rate=1e-3) for n in (1, 2)
    )
    assert history_of(two)["loss"] == pytest.approx(history_of(one)["loss"], abs=1e-4)
    assert_same_weights(one, two, tolerance=2e-3)


def test_lora_reaches_every_architecture(architecture, load):
    model = load(architecture)[0]
    fused = model.config.model_type == "phi3"
    expected = ["o_proj", "qkv_proj"] if fused else ["o_proj", "q_proj", "v_proj"]
    assert resolve_targets(model, LoraSettings().targets) == expected
    assert len(resolve_targets(model, Recipe().lora.targets)) == (4 if fused else 7)


def test_a_target_that_matches_nothing_is_named(llama, load):
    with pytest.raises(MetasenseError, match=r"names query, which llama .* q_proj"):
        attach_lora(load(llama)[0], LoraSettings(targets=["v_proj", "query"]))


def test_training_that_diverges_stops(llama, job_for, load):
    frozen, base = FrozenFit.load(job_for(llama).frozen, 32), load(llama)[0]
    base.model.norm.weight.data[0] = torch.nan
    with pytest.raises(MetasenseError, match="diverged at step 1"):
        training.train(
            attach_lora(base, LoraSettings()), frozen.head, frozen.examples, TrainingSettings()
        )
