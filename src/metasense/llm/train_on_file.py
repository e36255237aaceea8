"""Train our recipe on a user's question file."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

from metasense.datasets.question import Question, read_questions, wording, write_questions
from metasense.datasets.question_file import read_question_file
from metasense.datasets.seeds import rng_for
from metasense.errors import MetasenseError
from metasense.files import atomic
from metasense.hardware import choose_hardware
from metasense.llm.accuracy_log import log_accuracy
from metasense.llm.adapter import AdapterCard, check_replaceable, save_head_and_card
from metasense.llm.base_model import hidden_size_of, load_base_model, model_skeleton
from metasense.llm.finetune_job import FinetuneJob, run_job
from metasense.llm.frozen_head import FrozenFit, fit_frozen
from metasense.llm.head_fit import VALIDATION_SHARE
from metasense.llm.settings import PLAIN, Limits, PromptStyle, Recipe
from metasense.progress import Progress
from metasense.settings import HardwareSettings

_FEWEST_QUESTIONS = 20


def train_on_file(
    file: Path,
    model: str,
    adapter: Path,
    recipe: Recipe,
    limits: Limits,
    style: PromptStyle = PLAIN,
    *,
    head_only: bool = False,
) -> None:
    """Work that is done is kept beside `adapter`, so the same call resumes it."""
    check_replaceable(adapter)
    questions = _split(read_question_file(file, "own"), file, recipe.training.seed)
    work = adapter.resolve().with_name(f"{adapter.resolve().name}.training")
    digest = hashlib.sha256(repr((questions, model, limits, style)).encode()).hexdigest()[:16]
    job = FinetuneJob(
        model=model,
        recipe=recipe,
        limits=limits,
        prompt=style,
        hardware=HardwareSettings(),
        questions=work / "questions.parquet",
        frozen=work / digest,
        checkpoint=work / "checkpoint.safetensors",
        adapter=adapter.resolve(),
    )
    write_questions(questions, job.questions)
    if not job.frozen.exists():
        _fit_frozen(job)
    if head_only:
        _save_frozen_head(job)
    else:
        run_job(job)
    shutil.rmtree(work)


def _fit_frozen(job: FinetuneJob) -> None:
    hardware = choose_hardware(job.hardware)
    train = read_questions(job.questions, "train")
    validation = read_questions(job.questions, "validation")
    model, tokenizer = load_base_model(job.model, hardware, job.limits.longest(train + validation))
    progress = Progress(job.frozen.with_suffix(".answers"))
    frozen, held_out = fit_frozen(
        model, tokenizer, train, validation, job.limits, progress, job.prompt, with_curve=False
    )
    log_accuracy(held_out, frozen.rule, "held-out questions")
    frozen.save(job.frozen)


def _save_frozen_head(job: FinetuneJob) -> None:
    skeleton = model_skeleton(job.model, job.limits.max_length)
    frozen = FrozenFit.load(job.frozen, hidden_size_of(skeleton))
    card = AdapterCard(
        base_model=job.model,
        head="verifier",
        rule=frozen.rule,
        limits=job.limits,
        prompt=job.prompt,
        lora=False,
    )
    with atomic(job.adapter) as draft:
        save_head_and_card(frozen.head, card, draft)


def _split(questions: list[Question], file: Path, seed: int) -> list[Question]:
    """Into training and validation questions: by wording, within each form."""
    held_out = set()
    for form in dict.fromkeys(question.form for question in questions):
        wordings = sorted({wording(question) for question in questions if question.form == form})
        if len(wordings) < _FEWEST_QUESTIONS:
            kind = "without choices" if form == "free" else "with choices"
            raise MetasenseError(
                f"{file} has {len(wordings)} different questions {kind}. "
                f"Training needs {_FEWEST_QUESTIONS} or none, and gains from thousands."
            )
        order = rng_for(seed, form).permutation(len(wordings))
        n_held_out = round(VALIDATION_SHARE * len(wordings))
        held_out |= {wordings[place] for place in order[:n_held_out]}
    return [
        replace(q, split="validation" if wording(q) in held_out else "train") for q in questions
    ]
