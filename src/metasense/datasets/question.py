"""A question, and the stored form of a set of them."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from metasense.files import atomic

NO_CHOICE = -1


@dataclass(frozen=True)
class Question:
    """Without choices, it is answered freely and graded against its references."""

    item: str
    source: str
    text: str
    choices: list[str]
    answer: int  # index into `choices`, or NO_CHOICE where none of them is right
    split: str = ""
    references: list[str] = field(default_factory=list)
    long: bool = False  # it quotes a document, and has a length limit of its own
    set_confidence: float | None = None  # the paper's label, for an example with one choice
    context: str = ""  # a passage that the model reads before the question

    @property
    def form(self) -> str:
        return "choice" if self.choices else "free"

    @property
    def in_context(self) -> str:
        """The text as a model reads it, after any context."""
        return f"{self.context}\n\n{self.text}" if self.context else self.text


def write_questions(questions: list[Question], path: Path) -> None:
    with atomic(path) as draft:
        pq.write_table(pa.Table.from_pylist([asdict(question) for question in questions]), draft)


def read_questions(path: Path, *splits: str) -> list[Question]:
    """Those of the named splits, in their stored order."""
    return [Question(**row) for row in pq.read_table(path).to_pylist() if row["split"] in splits]


def wording(question: Question) -> str:
    """Benchmarks repeat questions under new ids, with other case, spacing or final marks."""
    return " ".join(question.in_context.casefold().split()).rstrip(" .?:")
