"""Have a model answer questions in batches, and grade what it says."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from tqdm import tqdm
from transformers import DynamicCache

from metasense.datasets.question import NO_CHOICE, Question
from metasense.llm.generation import answer_text, generate
from metasense.llm.grading import is_right
from metasense.llm.packing import Tokenized, batches, tokenize
from metasense.llm.scores import Scores
from metasense.llm.scoring import score_choices
from metasense.llm.settings import Limits


@dataclass(frozen=True)
class Answered:
    """One batch, all of one form. A free answer is its question's one choice, graded."""

    rows: list[int]
    questions: list[Tokenized]
    texts: list[list[str]]  # of the choices
    scores: Scores
    cache: Any = None

    @property
    def free(self) -> torch.Tensor:
        return torch.tensor([q.free for q in self.questions], device=self.scores.present.device)


@torch.no_grad()
def own_answers(
    model: Any, tokenizer: Any, questions: list[Question], limits: Limits, *, cached: bool = False
) -> Iterator[Answered]:
    """With `cached`, each batch comes with its keys and values, for follow-up questions."""
    tokenized = tokenize(questions, tokenizer, limits)
    with tqdm(total=len(questions), desc="answering", unit="question", mininterval=1) as progress:
        for free in (True, False):
            of_form = [row for row, question in enumerate(tokenized) if question.free == free]
            # Writing reads the weights once for each token, so it gains from wider batches.
            for places in batches(
                [tokenized[r] for r in of_form], limits.batch_size * (1 + 2 * free)
            ):
                rows = [of_form[place] for place in places]
                batch, cache = [tokenized[row] for row in rows], DynamicCache() if cached else None
                texts = [questions[row].choices for row in rows]
                if free:
                    batch, scores = generate(model, tokenizer, batch, limits.max_new_tokens)
                    texts = [[answer_text(tokenizer, q.choices[0])] for q in batch]
                    batch = [
                        replace(q, answer=0 if is_right(text, questions[row]) else NO_CHOICE)
                        for q, (text,), row in zip(batch, texts, rows, strict=True)
                    ]
                if cached or not free:
                    scores = score_choices(model, batch, cache)
                yield Answered(rows, batch, texts, scores, cache)
                progress.update(len(rows))
