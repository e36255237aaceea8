"""Have a model answer questions in batches, and grade what it says."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Self

import safetensors.torch
import torch
from tqdm import tqdm

from metasense.datasets.question import NO_CHOICE, Question
from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.generation import answer_text, generate
from metasense.llm.grading import is_right
from metasense.llm.packing import KeyValueCache, Tokenized, batches_by_length, tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.settings import PLAIN, Limits, PromptStyle
from metasense.llm.token_tree import Branches
from metasense.progress import UNKEPT, Progress

# Writing reads the weights once for each token, so it gains from wider batches than scoring.
_WIDER_WHEN_WRITING = 3


@dataclass(frozen=True)
class AnswerBatch:
    """Questions of one form, answered. A free answer is its question's one choice, graded."""

    rows: list[int]  # their places among all the questions
    questions: list[Tokenized]
    texts: list[list[str]]  # of the choices
    scores: ChoiceScores
    cache: KeyValueCache | Branches | None = None  # never stored

    @property
    def free(self) -> torch.Tensor:
        are_free = [question.free for question in self.questions]
        return torch.tensor(are_free, device=self.scores.present.device)

    def to_bytes(self) -> bytes:
        """As safetensors, with all but the scores as JSON in a tensor of bytes."""
        tensors = {name: values.cpu().contiguous() for name, values in vars(self.scores).items()}
        tensors["of_tokens"] = tensors.pop("token_log_probs")
        questions = [asdict(question) for question in self.questions]
        notes = json.dumps([self.rows, questions, self.texts]).encode()
        tensors["notes"] = torch.tensor(list(notes), dtype=torch.uint8)
        return safetensors.torch.save(tensors)

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tensors = {name: values.clone() for name, values in safetensors.torch.load(content).items()}
        tensors["token_log_probs"] = tensors.pop("of_tokens")
        rows, questions, texts = json.loads(tensors.pop("notes").numpy().tobytes())
        for fields in questions:
            fields["characters"] = tuple(fields["characters"])
        tokenized = [Tokenized(**fields) for fields in questions]
        return cls(rows, tokenized, texts, ChoiceScores(**tensors))


def answer_batches(
    model: Any,
    tokenizer: Any,
    questions: list[Question],
    limits: Limits,
    progress: Progress = UNKEPT,
    style: PromptStyle = PLAIN,
) -> Iterator[AnswerBatch]:
    """The batches come on the CPU, whatever the model's device."""
    pieces = serialised_batches(
        model, tokenizer, questions, limits, AnswerBatch.to_bytes, progress, style=style
    )
    return (AnswerBatch.from_bytes(piece) for piece in pieces)


@torch.no_grad()
def serialised_batches(
    model: Any,
    tokenizer: Any,
    questions: list[Question],
    limits: Limits,
    serialise: Callable[[AnswerBatch], bytes],
    progress: Progress,
    *,
    keep_cache: bool = False,
    style: PromptStyle = PLAIN,
) -> Iterator[bytes]:
    """What `serialise` makes of each batch. `progress` keeps that, for resuming.

    With `keep_cache`, each batch comes with its keys and values, for follow-up questions.
    """
    tokenized = tokenize(questions, tokenizer, limits, style)

    def answer(rows: list[int]) -> bytes:
        batch = [tokenized[row] for row in rows]
        if not batch[0].free:
            cache = KeyValueCache() if keep_cache else None
            texts = [questions[row].choices for row in rows]
            scores = score_choices(model, batch, cache)
            return serialise(AnswerBatch(rows, batch, texts, scores, cache))
        branches = Branches() if keep_cache else None
        written, scores = generate(model, tokenizer, batch, limits.max_new_tokens, branches)
        graded, texts = [], []
        for row, question in zip(rows, written, strict=True):
            text = answer_text(tokenizer, question.choices[0])
            right_choice = 0 if is_right(text, questions[row]) else NO_CHOICE
            graded.append(replace(question, answer=right_choice))
            texts.append([text])
        return serialise(AnswerBatch(rows, graded, texts, scores, branches))

    with tqdm(total=len(questions), desc="answering", unit="question", mininterval=1) as bar:
        for number, rows in enumerate(_batched_rows(tokenized, limits.batch_size)):
            yield progress.piece(number, partial(answer, rows))
            bar.update(len(rows))


def _batched_rows(tokenized: list[Tokenized], batch_size: int) -> Iterator[list[int]]:
    for free in (True, False):
        rows = [row for row, question in enumerate(tokenized) if question.free == free]
        size = batch_size * _WIDER_WHEN_WRITING if free else batch_size
        for places in batches_by_length([tokenized[row] for row in rows], size):
            yield [rows[place] for place in places]
