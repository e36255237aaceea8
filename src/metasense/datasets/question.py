"""A multiple-choice question, and the stored form of a set of them."""

from dataclasses import asdict, dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from metasense.files import atomic


@dataclass(frozen=True)
class Question:
    item: str
    source: str
    text: str
    choices: list[str]
    answer: int  # index into `choices`
    split: str = ""


def write_questions(questions: list[Question], path: Path) -> None:
    with atomic(path) as draft:
        pq.write_table(pa.Table.from_pylist([asdict(question) for question in questions]), draft)


def read_questions(path: Path, *splits: str) -> list[Question]:
    return [Question(**row) for row in pq.read_table(path).to_pylist() if row["split"] in splits]
