import math
from dataclasses import replace

import pytest
import torch

from metasense.errors import MetasenseError
from metasense.llm.answering import answer_questions
from metasense.llm.head import ConfidenceHead
from metasense.llm.lora import attach_lora, resolve_targets
from metasense.llm.settings import LoraSettings, TrainingSettings
from metasense.llm.training import accumulate_gradients, finetune

from helpers import profile
from tiny_models import CPU, QUESTIONS

FAST = TrainingSettings(learning_rate=0.02, epochs=25, batch_size=4, warmup_steps=2)


def test_the_paper_profile_has_the_papers_hyperparameters():
    llm = profile("paper").llm
    assert (llm.lora.rank, llm.lora.alpha, llm.lora.dropout) == (8, 16, 0.1)
    assert llm.lora.targets == ["q_proj", "v_proj", "o_proj"]
    training = llm.training
    assert (training.confidence_weight, training.learning_rate, training.epochs) == (0.1, 3e-4, 3)
    assert (training.batch_size, training.accumulation, training.warmup_steps) == (2, 8, 100)


def test_training_teaches_the_answers_and_leaves_the_base_weights(architecture, load):
    base, questions = load(architecture)
    weights = [(weight, weight.clone()) for weight in base.parameters()]
    model, head, history = finetune(base, questions, LoraSettings(), FAST)
    losses = history[["language_loss", "confidence_loss"]]
    assert (losses.iloc[-1] < 0.8 * losses.iloc[0]).all()
    assert answer_questions(model, head, QUESTIONS, questions, 4).frame["correct"].mean() >= 0.75
    assert all(torch.equal(now, before) for now, before in weights)


def test_training_runs_in_bf16(llama, load):
    base, questions = load(llama, replace(CPU, bf16=True))
    history = finetune(base, questions, LoraSettings(), FAST)[2]
    assert base.dtype == torch.bfloat16
    assert history["loss"].iloc[-1] < 0.8 * history["loss"].iloc[0]


def test_the_same_seed_trains_the_same_model(llama, load):
    def losses(seed):
        settings = FAST.model_copy(update={"epochs": 3, "seed": seed})
        return finetune(*load(llama), LoraSettings(), settings)[2]["loss"].tolist()

    assert losses(0) == losses(0) != losses(1)


def test_the_loss_is_the_language_loss_of_right_answers_plus_alpha_times_bce(llama, load):
    model, questions = load(llama)
    head, question = ConfidenceHead(32, 8), questions[0]
    right = question.choices[question.answer]
    labels = torch.tensor([[-100] * len(question.prompt) + right])
    language = model(torch.tensor([question.prompt + right]), labels=labels).loss.item()
    trial = answer_questions(model, head, QUESTIONS[:1], [question], 1).frame.iloc[-1]
    outcome = trial["confidence"] if trial["correct"] else 1 - trial["confidence"]
    losses = accumulate_gradients(model, head, [question], TrainingSettings(confidence_weight=0.3))
    assert losses["loss"] == pytest.approx(language - 0.3 * math.log(outcome), abs=1e-4)


def test_gradients_do_not_depend_on_how_a_step_is_batched(llama, load):
    base, questions = load(llama)
    model, head = attach_lora(base, LoraSettings(dropout=0)), ConfidenceHead(32, 8)
    weights = [w for w in (*model.parameters(), *head.parameters()) if w.requires_grad]

    def gradient(batch_size):
        model.zero_grad()
        head.zero_grad()
        accumulate_gradients(model, head, questions * 4, TrainingSettings(batch_size=batch_size))
        return torch.cat([weight.grad.flatten() for weight in weights])

    whole = gradient(16)
    assert whole.norm() > 0.01
    for batch_size in (2, 3):
        torch.testing.assert_close(gradient(batch_size), whole, atol=1e-5, rtol=1e-4)


def test_lora_reaches_the_attention_of_every_architecture(architecture, load):
    model = load(architecture)[0]
    fused = model.config.model_type == "phi3"
    expected = ["o_proj", "qkv_proj"] if fused else ["o_proj", "q_proj", "v_proj"]
    assert resolve_targets(model, LoraSettings().targets) == expected


def test_a_target_that_matches_nothing_is_named(llama, load):
    with pytest.raises(MetasenseError, match=r"names query, which llama .* q_proj"):
        attach_lora(load(llama)[0], LoraSettings(targets=["v_proj", "query"]))


def test_training_that_diverges_stops(llama, load):
    base, questions = load(llama)
    base.model.norm.weight.data[0] = torch.nan
    with pytest.raises(MetasenseError, match="diverged at step 1"):
        finetune(base, questions, LoraSettings(), FAST)
