"""Read a user's file of responses, and make a trial table of their scores."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.datasets.cell_values import cell_text, is_absent
from metasense.errors import MetasenseError
from metasense.llm.response_score import Score
from metasense.scoring.columns import NAMES, Column, columns_by_role
from metasense.scoring.rows import Row, row_from
from metasense.trials import cells
from metasense.trials.formats.files import read_table
from metasense.trials.formats.header import Header

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileRow:
    """A row, with its cells for the trial table. Those are empty where the file has none."""

    row: Row
    item: str = ""
    expert: str = ""
    correct: bool | None = None


def read_responses(
    path: Path, columns: Mapping[str, str], encoding: str | None = None
) -> list[FileRow]:
    """`columns` names the column of a role, where it has none of the usual names."""
    if unknown := columns.keys() - NAMES.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(NAMES)}.")
    named = [columns[role] for role in ("response", "messages") if role in columns]
    holders = ["outputs", *(name.partition(".")[0] for name in named)]
    header = Header(
        [*named, *NAMES["response"], *NAMES["messages"], *holders],
        hint=" Name the responses' column with --column response=NAME.",
        other_names=[name for names in NAMES.values() for name in names],
        grades_replies=False,
    )
    frame = read_table(path, header, encoding)
    given = [Column(str(name), own.tolist()) for name, own in frame.items()]
    by_role = columns_by_role(given, str(path), columns)
    if not by_role.keys() & {"response", "messages"}:
        raise header.missing(path, ", ".join(map(str, frame)))
    if frame.empty:
        raise MetasenseError(f"{path} has a header and no rows.")
    log.info("Columns used: %s.", ", ".join(f"{role}={c.name}" for role, c in by_role.items()))
    rows = []
    for place, number in enumerate(frame.index):
        try:
            rows.append(_file_row({role: column.cells[place] for role, column in by_role.items()}))
        except ValueError as error:
            raise MetasenseError(f"{path}, row {number}: {error}.") from error
    return rows


def _file_row(record: dict[str, Any]) -> FileRow:
    grade = cell_text(record.get("correct"))
    if not cells.is_missing(grade) and pd.isna(cells.truth(grade)):
        raise ValueError(f"correct is {grade[:40]!r}, not true or false")
    return FileRow(
        row_from(record),
        item=cell_text(record.get("item")),
        expert=cell_text(record.get("expert")),
        correct=None if cells.is_missing(grade) else bool(cells.truth(grade)),
    )


def trial_table(rows: Sequence[FileRow], scores: Sequence[Score], expert: str) -> pd.DataFrame:
    """`expert` is for the rows that name no model. Without ids, rows are counted from 1."""
    has_contexts = any(given.row.context for given in rows)
    trials = []
    for number, (given, score) in enumerate(zip(rows, scores, strict=True), 1):
        # Its confidence answers another question, and must not be pooled with the others'.
        stands_apart = given.row.lacks_context or (has_contexts and not given.row.context)
        trials.append(
            {
                "item": given.item or f"row-{number}",
                "expert": (given.expert or expert) + (" (no context)" if stands_apart else ""),
                "confidence": score.confidence,
                "correct": given.correct,
                "input": _encodable(given.row.question),
                # `response` would be read as a subject's choice between two stimuli.
                "response_text": _encodable(given.row.response),
                "spans": json.dumps([asdict(span) for span in score.spans]),
                "flags": " ".join(score.flags),
            }
        )
    return pd.DataFrame(trials).astype({"correct": "boolean"})


def count_grades(table: Path) -> int:
    """The filled cells of `correct` in an earlier trial table. Any other file has none."""
    try:
        frame = read_table(table, Header(["correct"]))
    except MetasenseError:
        return 0
    return sum(not is_absent(cell) for cell in frame.get("correct", []))


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, as a cut emoji leaves, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
