"""Train LoRA, and the head where it has weights to learn, on one device or several."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from accelerate import PartialState
from accelerate.utils import reduce
from tqdm import tqdm

from metasense.errors import MetasenseError
from metasense.hardware import memory_advice
from metasense.llm.checkpoints import Checkpoint, History
from metasense.llm.frozen_head import TrainingExample
from metasense.llm.heads import ConfidenceHead
from metasense.llm.losses import LOSS_NAMES, accumulate_gradients, loss_weights
from metasense.llm.settings import TrainingSettings

# Small gradients vanish in fp16, so the loss is multiplied first. A step whose gradients overflow
# is done again at half the scale, and now and then the scale doubles.
_FIRST_LOSS_SCALE = 2.0**12
_LOWEST_LOSS_SCALE = 2.0**-4
_STEPS_BETWEEN_DOUBLINGS = 50


@memory_advice(
    "training",
    "Lower training.batch_size and raise training.accumulation to match, set "
    "training.gradient_checkpointing, or lower the length limits.",
)
def train(
    model: Any,
    head: ConfidenceHead,
    examples: list[TrainingExample],
    settings: TrainingSettings,
    checkpoint: Checkpoint | None = None,
    processes: PartialState | None = None,
) -> pd.DataFrame:
    """The losses at each optimiser step. Every process must start from the same weights."""
    rank = processes.process_index if processes else 0
    n_processes = processes.num_processes if processes else 1
    share = slice(rank, None, n_processes)
    if settings.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    model.train()
    weights: list[Any] = [w for w in (*model.parameters(), *head.parameters()) if w.requires_grad]
    optimiser = torch.optim.AdamW(weights, weight_decay=settings.weight_decay)
    history = checkpoint.restore(optimiser) if checkpoint else []
    steps = _steps(examples, settings)
    remaining = tqdm(
        range(len(history), len(steps)),
        "fine-tuning",
        unit="step",
        initial=len(history),
        total=len(steps),
        mininterval=1,
        disable=rank > 0,
    )
    is_fp16 = model.dtype == torch.float16

    def backpropagate(done: int, loss_scale: float) -> tuple[torch.Tensor, bool]:
        """The step's losses, and whether its clipped gradients are finite."""
        # Dropout depends on the step alone, so a resumed run takes the same course.
        seeds = np.random.SeedSequence([settings.seed, done, rank])
        torch.manual_seed(seeds.generate_state(1)[0])
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        losses = accumulate_gradients(model, head, steps[done], settings, share, loss_scale)
        if n_processes > 1:
            losses = _sum_over_processes(losses, weights)
        if is_fp16:
            for weight in weights:
                weight.grad.div_(loss_scale)
        gradient_norm = torch.nn.utils.clip_grad_norm_(weights, settings.max_grad_norm)
        return losses, math.isfinite(gradient_norm)

    for done in remaining:
        step = done + 1
        scale = _next_loss_scale(history) if is_fp16 else 1.0
        losses, is_finite = backpropagate(done, scale)
        while is_fp16 and not is_finite and scale > _LOWEST_LOSS_SCALE:
            scale /= 2
            losses, is_finite = backpropagate(done, scale)
        if not is_finite:
            raise MetasenseError(
                f"Training diverged at step {step}, and no adapter was saved. "
                "Lower training.learning_rate, or set hardware.precision to bf16 or fp32."
            )
        rate = _learning_rate(done, len(steps), settings)
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        total = float(loss_weights(settings) @ losses.cpu())
        parts = dict(zip(LOSS_NAMES, losses.tolist(), strict=True))
        history.append({"step": step, "loss": total, **parts, "learning_rate": rate})
        history[-1]["loss_scale"] = scale  # for the next step, and for resuming
        due = step % settings.checkpoint_every == 0 or step == len(steps)
        if checkpoint and rank == 0 and due:
            checkpoint.save(optimiser, history)
    model.eval()
    return pd.DataFrame(history).set_index("step").drop(columns="loss_scale", errors="ignore")


def _next_loss_scale(history: History) -> float:
    if not history:
        return _FIRST_LOSS_SCALE
    is_due = len(history) % _STEPS_BETWEEN_DOUBLINGS == 0
    return history[-1].get("loss_scale", _FIRST_LOSS_SCALE) * (2 if is_due else 1)


def _sum_over_processes(losses: torch.Tensor, weights: list[Any]) -> torch.Tensor:
    """The losses and the gradients, in place and in one message."""
    parts = [losses, *(weight.grad for weight in weights)]
    total = reduce(torch.cat([part.flatten() for part in parts]), "sum")
    for part, summed in zip(parts, total.split([part.numel() for part in parts]), strict=True):
        part.copy_(summed.view_as(part))
    return losses


def _learning_rate(done: int, n_steps: int, settings: TrainingSettings) -> float:
    """A linear rise, then a cosine fall."""
    warmup = settings.warmup_steps
    if done < warmup:
        return settings.learning_rate * (done + 1) / warmup
    angle = math.pi * (done - warmup) / (n_steps - warmup)
    return settings.learning_rate * (1 + math.cos(angle)) / 2


def _steps(
    examples: list[TrainingExample], settings: TrainingSettings
) -> list[list[TrainingExample]]:
    """The examples of each optimiser step, over all the epochs."""
    rng = np.random.default_rng(settings.seed)
    size = settings.batch_size * settings.accumulation
    orders = [rng.permutation(len(examples)) for _ in range(settings.epochs)]
    return [
        [examples[row] for row in order[start : start + size]]
        for order in orders
        for start in range(0, len(examples), size)
    ]
