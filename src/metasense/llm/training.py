"""Train the adapter and the head on language loss + alpha × the head's BCE."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm
from transformers import get_cosine_schedule_with_warmup

from metasense.errors import MetasenseError
from metasense.llm.head import ConfidenceHead
from metasense.llm.lora import attach_lora
from metasense.llm.packing import Tokenized
from metasense.llm.scoring import score_choices
from metasense.llm.settings import LoraSettings, TrainingSettings


def finetune(
    base: Any, questions: list[Tokenized], lora: LoraSettings, settings: TrainingSettings
) -> tuple[Any, ConfidenceHead, pd.DataFrame]:
    """The tuned model, its head, and the losses at each optimiser step."""
    torch.manual_seed(settings.seed)
    model = attach_lora(base, lora).train()
    hidden_size = base.get_output_embeddings().in_features
    head = ConfidenceHead(hidden_size, settings.head_width).to(model.device)
    weights = [w for w in (*model.parameters(), *head.parameters()) if w.requires_grad]
    steps = _steps(questions, settings)
    optimiser = torch.optim.AdamW(
        weights, settings.learning_rate, weight_decay=settings.weight_decay
    )
    schedule = get_cosine_schedule_with_warmup(optimiser, settings.warmup_steps, len(steps))
    history = []
    for number, step in enumerate(tqdm(steps, desc="fine-tuning", unit="step", mininterval=1), 1):
        losses = accumulate_gradients(model, head, step, settings)
        norm = torch.nn.utils.clip_grad_norm_(weights, settings.max_grad_norm)
        if not math.isfinite(norm):
            raise MetasenseError(
                f"Training diverged at step {number}, and no adapter was saved. "
                "Lower llm.training.learning_rate, or set hardware.precision to fp32."
            )
        history.append({"step": number, **losses, "learning_rate": schedule.get_last_lr()[0]})
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return model.eval(), head.eval(), pd.DataFrame(history).set_index("step")


def accumulate_gradients(
    model: Any, head: ConfidenceHead, step: list[Tokenized], settings: TrainingSettings
) -> dict[str, float]:
    """Both losses are means over the whole step, so its split into batches changes nothing."""
    n_answer_tokens = sum(len(question.choices[question.answer]) for question in step)
    step = sorted(step, key=len)
    language_loss = confidence_loss = 0.0
    for start in range(0, len(step), settings.batch_size):
        batch = step[start : start + settings.batch_size]
        scores = score_choices(model, batch)
        answers = torch.tensor([question.answer for question in batch], device=model.device)
        # The language loss sees right answers only. The head judges the model's own pick.
        language = -scores.log_likelihood.gather(1, answers[:, None]).sum() / n_answer_tokens
        confidence = torch.nn.functional.binary_cross_entropy_with_logits(
            head(scores.picked_states), (scores.picks == answers).float(), reduction="sum"
        ) / len(step)
        (language + settings.confidence_weight * confidence).backward()
        language_loss += language.item()
        confidence_loss += confidence.item()
    return {
        "loss": language_loss + settings.confidence_weight * confidence_loss,
        "language_loss": language_loss,
        "confidence_loss": confidence_loss,
    }


def _steps(questions: list[Tokenized], settings: TrainingSettings) -> list[list[Tokenized]]:
    rng = np.random.default_rng(settings.seed)
    size = settings.batch_size * settings.accumulation
    orders = [rng.permutation(len(questions)) for _ in range(settings.epochs)]
    return [
        [questions[row] for row in order[start : start + size]]
        for order in orders
        for start in range(0, len(questions), size)
    ]
