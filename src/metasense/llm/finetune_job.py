"""One fine-tuning from files to an adapter, in this process or in one for each device."""

import hashlib
import os
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from metasense.datasets.paper_examples import TRAIN_SPLIT, VALIDATION_SPLIT
from metasense.datasets.question import read_questions
from metasense.errors import MetasenseError
from metasense.files import atomic, write_json, write_text
from metasense.hardware import choose_hardware
from metasense.llm.adapter import AdapterCard, HeadKind, save_adapter
from metasense.llm.answer_batches import answer_batches
from metasense.llm.base_model import hidden_size_of, load_base_model
from metasense.llm.checkpoints import Checkpoint
from metasense.llm.choice_scores import ScoringRule
from metasense.llm.frozen_head import FrozenFit, TrainingExample
from metasense.llm.head_fit import GradedAnswers, calibrate
from metasense.llm.heads import ConfidenceHead, PaperHead, Verifier
from metasense.llm.lora import attach_lora
from metasense.llm.losses import LOSS_NAMES, accumulate_gradients
from metasense.llm.packing import tokenize
from metasense.llm.settings import PLAIN, Limits, PromptStyle, Recipe
from metasense.llm.training import train
from metasense.settings import HardwareSettings, Settings

RECORD_FILE = "training.json"


class FinetuneJob(Settings):
    """The settings, the files to read, and where to write."""

    model: str
    recipe: Recipe
    limits: Limits
    prompt: PromptStyle = PLAIN
    hardware: HardwareSettings
    questions: Path
    frozen: Path  # read by our recipe alone
    checkpoint: Path
    adapter: Path

    def fingerprint(self) -> str:
        """Of all that decides the training's course."""
        settings = self.model_dump_json(include={"model", "recipe", "limits", "hardware"})
        digest = hashlib.sha256(settings.encode())
        inputs = sorted(self.frozen.iterdir()) if self.recipe.recipe == "ours" else [self.questions]
        for path in inputs:
            digest.update(path.read_bytes())
        return digest.hexdigest()


def run_job(job: FinetuneJob) -> None:
    """Train and save the adapter, resuming from the job's checkpoint if there is one."""
    if job.recipe.training.processes == 1:
        _finetune(job, None)
    else:
        _launch_processes(job)


def _launch_processes(job: FinetuneJob) -> None:
    """torchrun runs this module in each, on the loopback interface alone."""
    count = job.recipe.training.processes
    device = choose_hardware(job.hardware).device.type
    if device == "mps" or (device == "cuda" and count > torch.cuda.device_count()):
        raise MetasenseError(f"{count} processes need as many GPUs, and there are fewer.")
    interfaces = dict.fromkeys(["GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"], _loopback_interface())
    file = job.checkpoint.with_suffix(".job.json")
    write_text(file, job.model_dump_json())
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={count}", "--nnodes=1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | interfaces
    done = subprocess.run([sys.executable, *launcher, "-m", __name__, file], env=environment)
    file.unlink()
    if done.returncode:
        raise MetasenseError("A training process failed, as shown above. Run again to resume.")


def _loopback_interface() -> str:
    """Linux calls it lo, and macOS lo0."""
    for _, name in socket.if_nameindex():
        if name in ("lo", "lo0"):
            return name
    raise MetasenseError(
        "Training in several processes needs the loopback interface of Linux or macOS. "
        "Set training.processes to 1."
    )


def _finetune(job: FinetuneJob, processes: PartialState | None) -> None:
    settings = job.recipe.training
    hardware = choose_hardware(job.hardware)
    if processes:
        hardware = replace(hardware, device=processes.device)
    base, tokenizer = load_base_model(job.model, hardware, job.limits.max_length)
    torch.manual_seed(settings.seed)
    model = attach_lora(base, job.recipe.lora)
    head, rule, examples = _starting_point(job, tokenizer, hidden_size_of(base))
    checkpoint = Checkpoint(job.checkpoint, job.fingerprint())
    history = train(model, head.to(model.device), examples, settings, checkpoint, processes)
    if processes and not processes.is_main_process:
        return

    trained, total = model.get_nb_trainable_parameters()
    record: dict[str, Any] = {"lora_weights": trained, "lora_share_of_weights": trained / total}
    kind: HeadKind
    if isinstance(head, Verifier):
        validation = read_questions(job.questions, "validation")
        answers = GradedAnswers.of(
            answer_batches(model, tokenizer, validation, job.limits, style=job.prompt)
        )
        calibrate(head, answers, rule)
        kind = "verifier"
    else:
        held_out = _paper_examples(job, tokenizer, VALIDATION_SPLIT)
        with torch.no_grad():
            losses = accumulate_gradients(model, head, held_out, settings)
        record["validation"] = dict(zip(LOSS_NAMES, losses.tolist(), strict=True))
        kind = "paper" if settings.confidence_weight else "untrained"
    record["history"] = history.reset_index().to_dict("list")
    card = AdapterCard(
        base_model=job.model, head=kind, rule=rule, limits=job.limits, prompt=job.prompt
    )
    with atomic(job.adapter) as draft:
        save_adapter(model, head, card, draft)
        write_json(draft / RECORD_FILE, record)


def _starting_point(
    job: FinetuneJob, tokenizer: Any, hidden_size: int
) -> tuple[ConfidenceHead, ScoringRule, list[TrainingExample]]:
    if job.recipe.recipe == "ours":
        frozen = FrozenFit.load(job.frozen, hidden_size)
        return frozen.head, frozen.rule, frozen.examples
    head = PaperHead(hidden_size, job.recipe.training.head_width)
    # The paper's language loss raises the summed log-likelihood, so that picks the answer.
    return head, "sum", _paper_examples(job, tokenizer, TRAIN_SPLIT)


def _paper_examples(job: FinetuneJob, tokenizer: Any, split: str) -> list[TrainingExample]:
    questions = tokenize(read_questions(job.questions, split), tokenizer, job.limits)
    return [TrainingExample(question) for question in questions]


if __name__ == "__main__":
    given = FinetuneJob.model_validate_json(Path(sys.argv[1]).read_bytes())
    group = PartialState(cpu=choose_hardware(given.hardware).device.type == "cpu")
    try:
        _finetune(given, group)
    except MetasenseError as error:
        sys.exit(f"error: {error}")
    finally:
        group.destroy_process_group()
