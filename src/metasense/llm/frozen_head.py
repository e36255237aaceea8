"""The first half of our recipe: the base model's own graded answers, and a head fitted on them.

That head is also the baseline that tuning has to beat.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from metasense.datasets.question import Question
from metasense.files import atomic, write_json, write_text
from metasense.llm.answer_batches import AnswerBatch, answer_batches
from metasense.llm.base_model import hidden_size_of
from metasense.llm.choice_scores import ScoringRule
from metasense.llm.head_fit import GradedAnswers, calibrate, fit_verifier
from metasense.llm.heads import Verifier, load_verifier, save_head
from metasense.llm.learning_curve import CurvePoint, fit_curve, load_curve, save_curve
from metasense.llm.packing import Tokenized
from metasense.llm.settings import PLAIN, Limits, PromptStyle
from metasense.progress import UNKEPT, Progress

_HEAD_FILE = "head.safetensors"
_RULE_FILE = "rule.json"
_EXAMPLES_FILE = "examples.jsonl"


@dataclass(frozen=True)
class TrainingExample:
    question: Tokenized
    anchor: list[float] | None = None  # the base model's log probability of each choice's tokens


@dataclass(frozen=True)
class FrozenFit:
    """What fine-tuning starts from."""

    head: Verifier
    rule: ScoringRule
    examples: list[TrainingExample]
    curve: list[CurvePoint] = field(default_factory=list)  # for the study alone

    def save(self, folder: Path) -> None:
        lines = [json.dumps(asdict(example)) + "\n" for example in self.examples]
        with atomic(folder) as draft:
            write_json(draft / _RULE_FILE, self.rule)
            write_text(draft / _EXAMPLES_FILE, "".join(lines))
            save_head(self.head, draft / _HEAD_FILE)
            save_curve(self.curve, draft)

    @classmethod
    def load(cls, folder: Path, hidden_size: int) -> Self:
        head = load_verifier(folder / _HEAD_FILE, hidden_size)
        rule = json.loads((folder / _RULE_FILE).read_bytes())
        rows = [json.loads(line) for line in (folder / _EXAMPLES_FILE).read_bytes().splitlines()]
        examples = [TrainingExample(Tokenized(**row["question"]), row["anchor"]) for row in rows]
        return cls(head, rule, examples, list(load_curve(folder, hidden_size)))


def fit_frozen(
    model: Any,
    tokenizer: Any,
    train: list[Question],
    validation: list[Question],
    limits: Limits,
    progress: Progress = UNKEPT,
    style: PromptStyle = PLAIN,
    *,
    with_curve: bool = True,
) -> tuple[FrozenFit, GradedAnswers]:
    """The fit, and the model's answers to the validation questions."""
    examples: dict[int, TrainingExample] = {}

    def training_batches() -> Iterator[AnswerBatch]:
        """It fills `examples` on the way, so that the batches need not all be held in memory."""
        for batch in answer_batches(
            model, tokenizer, train, limits, progress.within("train"), style
        ):
            tokens_by_question = batch.scores.n_tokens.sum(dim=1).tolist()
            anchors = batch.scores.token_log_probs.split(tokens_by_question)
            for row, question, anchor in zip(batch.rows, batch.questions, anchors, strict=True):
                examples[row] = TrainingExample(question, anchor.tolist())
            yield batch

    held_out = GradedAnswers.of(
        answer_batches(model, tokenizer, validation, limits, progress.within("validation"), style)
    )
    graded = GradedAnswers.of(training_batches())
    head = fit_verifier(graded, held_out, hidden_size_of(model))
    rule = held_out.best_rule()
    calibrate(head, held_out, rule)
    curve = list(fit_curve(graded, rule, hidden_size_of(model))) if with_curve else []
    return FrozenFit(head, rule, [examples[row] for row in sorted(examples)], curve), held_out
