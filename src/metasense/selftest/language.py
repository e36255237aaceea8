"""Every path of a language model, on small random models of the real architectures."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from metasense.datasets.question import NO_CHOICE, Question
from metasense.hardware import choose_hardware
from metasense.llm.adapter import AdapterCard, load_adapter, save_adapter
from metasense.llm.answer_trials import answer_questions
from metasense.llm.base_model import hidden_size_of, load_base_model
from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.frozen_head import TrainingExample
from metasense.llm.generation import generate
from metasense.llm.heads import ConfidenceHead, PaperHead, Verifier
from metasense.llm.lora import attach_lora
from metasense.llm.packing import KeyValueCache, Tokenized, tokenize
from metasense.llm.response_reading import read_responses
from metasense.llm.scoring import score_choices
from metasense.llm.self_reports import self_reports
from metasense.llm.settings import Limits, Recipe
from metasense.llm.training import train
from metasense.scoring.reader import Reader
from metasense.selftest.checks import Outputs, Result, Run, compare, timed
from metasense.selftest.random_models import save_language_model
from metasense.selftest.torch_targets import CPU, has_gpu, torch_targets
from metasense.settings import HardwareSettings

# The papers' architectures, and Gemma 2 for attention without SDPA.
ARCHITECTURES = ("llama", "phi3", "mistral", "gemma", "qwen2", "gemma2")
WIDTH_WITH_GPU, WIDTH_WITHOUT = 1024, 128
_HEAD_SIZE = 64
QUESTIONS = 16
_LIMITS = Limits(max_length=512, max_new_tokens=8)
_INFERENCE_TOLERANCES = {"fp32": 1e-3, "fp16": 0.03, "bf16": 0.2}
_TRAINING_TOLERANCES = {"fp32": 1e-2, "fp16": 0.03, "bf16": 0.2}
Work = Callable[[HardwareSettings], Run]


def run(folder: Path) -> Iterator[Result]:
    for architecture in ARCHITECTURES:
        checks: dict[str, tuple[Callable[[str], Work], dict[str, float]]] = {
            "scoring": (_scoring, _INFERENCE_TOLERANCES),
            "generation": (_generation, _INFERENCE_TOLERANCES),
            "training": (partial(_training, "ours"), _TRAINING_TOLERANCES),
        }
        if architecture == ARCHITECTURES[0]:
            checks["paper's training"] = partial(_training, "paper"), _TRAINING_TOLERANCES
            checks["responses"] = _responses, _INFERENCE_TOLERANCES
            checks["contexts"] = _contexts, _INFERENCE_TOLERANCES
        model = save_language_model(architecture, folder / architecture, **_shape())
        for name, (prepare, limits) in checks.items():
            check = f"{name}, {architecture}"
            yield from compare(check, "tokens", partial(prepare, model), CPU, torch_targets(limits))


def _shape() -> dict[str, Any]:
    width = WIDTH_WITH_GPU if has_gpu() else WIDTH_WITHOUT
    return {
        "num_hidden_layers": 4,
        "hidden_size": width,
        "intermediate_size": 3 * width,
        "num_attention_heads": width // _HEAD_SIZE,
        "num_key_value_heads": width // _HEAD_SIZE // 2,
        "head_dim": _HEAD_SIZE,
        "max_position_embeddings": 4096,  # a reader of contexts needs this many
        "tie_word_embeddings": False,  # or a random model only repeats its last token
        # Large enough for attention to matter, so that a wrong mask shows.
        "initializer_range": 0.8 / width**0.5,
    }


def _questions(count: int, *, words: int = 4, n_choices: int = 3) -> list[Question]:
    """Of random letters. Their lengths differ, so that batches have padding."""
    rng = np.random.default_rng(0)

    def text(n_words: int) -> str:
        letters = list("abcdefghijklmnop")
        return " ".join("".join(rng.choice(letters, rng.integers(3, 8))) for _ in range(n_words))

    answer = 0 if n_choices else NO_CHOICE
    return [
        Question(str(n), "test", text(words), [text(1) for _ in range(n_choices)], answer)
        for n in range(count)
    ]


def _load(name: str, settings: HardwareSettings) -> tuple[Any, Any]:
    return load_base_model(name, choose_hardware(settings), _LIMITS.max_length)


def _outputs(scores: ChoiceScores) -> dict[str, Any]:
    return {
        "log probabilities": scores.token_log_probs.cpu(),
        "signals": scores.signals[scores.present].cpu(),
        "states": scores.mean_states[scores.present].cpu(),
    }


def _scoring(name: str) -> Work:
    @torch.no_grad()
    def work(settings: HardwareSettings) -> Run:
        model, tokenizer = _load(name, settings)
        questions = tokenize(_questions(QUESTIONS), tokenizer, _LIMITS)
        cache = KeyValueCache()
        score_choices(model, questions, cache)
        picks = torch.zeros(len(questions), dtype=torch.long, device=model.device)
        judged, _ = self_reports(model, tokenizer, cache, picks)
        # A long prompt takes another path: it is read first, with no mask.
        long = score_choices(model, tokenize(_questions(2, words=60), tokenizer, _LIMITS))

        outputs, seconds = timed(lambda: _outputs(score_choices(model, questions)), repeats=3)
        outputs |= {"self-reports": judged.cpu(), "after long prompts": long.token_log_probs.cpu()}
        return Run(outputs, sum(map(len, questions)) / seconds)

    return work


def _generation(name: str) -> Work:
    """Rounding may tip a tie between two tokens, so the CPU scores what the device wrote."""
    on_cpu, _ = _load(name, CPU)

    @torch.no_grad()
    def work(settings: HardwareSettings) -> Run:
        model, tokenizer = _load(name, settings)
        questions = tokenize(_questions(QUESTIONS // 2, n_choices=0), tokenizer, _LIMITS)

        def write() -> tuple[list[Tokenized], Outputs]:
            answered, scores = generate(model, tokenizer, questions, _LIMITS.max_new_tokens)
            if scores.named_signals.log_likelihood_over_greedy.median() < -1e-3:
                raise RuntimeError("the tokens written are not the likeliest")
            return answered, _outputs(scores)

        (answered, outputs), seconds = timed(write, repeats=3)
        n_tokens = sum(map(len, answered))
        return Run(outputs, n_tokens / seconds, _outputs(score_choices(on_cpu, answered)))

    return work


def _responses(name: str) -> Work:
    """As `score` reads responses that have no context."""

    def work(settings: HardwareSettings) -> Run:
        model, tokenizer = _load(name, settings)
        answered = tokenize(_questions(QUESTIONS, n_choices=1), tokenizer, _LIMITS)
        outputs, seconds = timed(
            lambda: _outputs(read_responses(model, answered).scores), repeats=3
        )
        return Run(outputs, sum(map(len, answered)) / seconds)

    return work


def _contexts(name: str) -> Work:
    """As `score` reads responses with their context. Each of these texts' letters is a token."""
    (source,) = _questions(1, words=10 * QUESTIONS)
    responses = [question.text for question in _questions(QUESTIONS // 2, words=12)]

    def work(settings: HardwareSettings) -> Run:
        reader = Reader(name, choose_hardware(settings))
        reading, seconds = timed(lambda: reader.read("", source.text, responses), repeats=3)
        outputs = {
            "attention": np.concatenate([phrases.attention for phrases in reading.responses]),
            "similarity": np.concatenate([phrases.similarity for phrases in reading.responses]),
            "states": np.concatenate([phrases.states for phrases in reading.responses]),
        }
        return Run(outputs, sum(map(len, [source.text, *responses])) / seconds)

    return work


def _training(recipe_name: str, name: str) -> Work:
    """Train, save, load and answer. What is compared is how training moved the likelihoods."""
    is_ours = recipe_name == "ours"
    training = {
        "epochs": 2,
        "batch_size": 4,
        "accumulation": 2,
        "warmup_steps": 1,
        "learning_rate": 0.25 / _shape()["hidden_size"],  # it moves them well beyond rounding
        "language_weight": 1,
        "gradient_checkpointing": not is_ours,
    }
    recipe = Recipe.model_validate(
        # Devices draw different dropout masks.
        {"recipe": recipe_name, "lora": {"dropout": 0}, "training": training}
    )
    questions = _questions(QUESTIONS)
    card = AdapterCard(
        base_model=name, head="verifier" if is_ours else "paper", rule="sum", limits=_LIMITS
    )

    def log_likelihoods(model: Any, tokenizer: Any, head: ConfidenceHead | None) -> Any:
        trials = answer_questions("x", model, tokenizer, head, questions, "sum", _LIMITS).frame
        return np.concatenate(trials["log_likelihoods"].dropna().tolist())

    def work(settings: HardwareSettings) -> Run:
        base, tokenizer = _load(name, settings)
        before = log_likelihoods(base, tokenizer, None)
        examples = [_example(base, q, is_ours) for q in tokenize(questions, tokenizer, _LIMITS)]
        torch.manual_seed(0)
        head = _random_head(hidden_size_of(base), is_ours).to(base.device)
        model = attach_lora(base, recipe.lora)
        _, seconds = timed(lambda: train(model, head, examples, recipe.training))

        folder = Path(f"{name}-adapter")
        save_adapter(model, head, card, folder)
        tuned, head_again = load_adapter(_load(name, settings)[0], folder)
        change = log_likelihoods(tuned, tokenizer, head_again) - before
        n_tokens = recipe.training.epochs * sum(len(example.question) for example in examples)
        return Run({"change": change}, n_tokens / seconds)

    return work


@torch.no_grad()
def _example(model: Any, question: Tokenized, is_ours: bool) -> TrainingExample:
    if is_ours:
        return TrainingExample(question, score_choices(model, [question]).token_log_probs.tolist())
    return TrainingExample(replace(question, target=0.9))


def _random_head(hidden_size: int, is_ours: bool) -> ConfidenceHead:
    if not is_ours:
        return PaperHead(hidden_size, width=32)
    head = Verifier(hidden_size)
    head.state_weights.normal_(std=hidden_size**-0.5)
    head.platt = torch.tensor([[1.0, 0.0], [1.0, 0.0]])
    return head
