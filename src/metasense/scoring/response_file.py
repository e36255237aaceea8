"""Read a user's file of responses, and make a trial table of their scores."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.datasets.question_file import cell_text
from metasense.errors import MetasenseError
from metasense.scoring.results import Score
from metasense.scoring.rows import KEYS, Row, row_from
from metasense.trials import cells
from metasense.trials.formats.files import read_table
from metasense.trials.formats.header import Header
from metasense.trials.roles import ROLES, column_key

# The role's own name wins. Two of its other names in one file are ambiguous.
COLUMNS = {
    "response": ["response", "answer", "output", "actual_output", "completion", "reply", "summary"],
    "question": ["question", "prompt", "query", "input", "user_input"],
    "messages": ["messages", "conversation"],
    "system": ["system", "system_prompt"],
    "context": [
        *("context", "contexts", "retrieved_contexts", "retrieval_context", "retrieved_context"),
        *("passage", "passages", "document", "documents", "article"),
    ],
    "finish_reason": ["finish_reason", "stop_reason"],
    "item": ROLES["item"],
    "expert": ["expert", "model", "model_name"],
    "correct": ["correct", "is_correct", "supported"],
}
# These may hold a context, or only say where it came from.
_PERHAPS_CONTEXT = ("source", "sources", "source_info", "evidence", "chunks", "docs", "knowledge")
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
    if unknown := columns.keys() - COLUMNS.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(COLUMNS)}.")
    named = [columns[role] for role in ("response", "messages") if role in columns]
    header = Header(
        [*named, *COLUMNS["response"], *COLUMNS["messages"]],
        hint=" Name the responses' column with --column response=NAME.",
        other_names=[name for names in COLUMNS.values() for name in names],
    )
    frame = read_table(path, header, encoding)
    by_role = columns_by_role(list(frame), columns, str(path))
    if not by_role.keys() & {"response", "messages"}:
        raise header.missing(path, ", ".join(map(str, frame)))
    if frame.empty:
        raise MetasenseError(f"{path} has a header and no rows.")
    rows = []
    records = frame[list(by_role.values())].set_axis(list(by_role), axis=1).to_dict("records")
    for number, record in zip(frame.index, records, strict=True):
        try:
            rows.append(_file_row(record))
        except ValueError as error:
            raise MetasenseError(f"{path}, row {number}: {error}.") from error
    return rows


def columns_by_role(names: list[str], named: Mapping[str, str], title: str) -> dict[str, str]:
    """Which of `names` has each role. `named` are those that the user chose."""
    keys = list(map(column_key, names))

    def called(name: str) -> list[str]:
        wanted = column_key(name)
        found = [column for column, key in zip(names, keys, strict=True) if key == wanted]
        if len(found) > 1:
            raise MetasenseError(f"{title} has two columns named {found[0]}.")
        return found

    by_role = {}
    for role, name in named.items():
        if not called(name):
            raise MetasenseError(f"{title} has no column {name}, only {', '.join(names)}.")
        by_role[role] = called(name)[0]
    for role in (role for role in COLUMNS if role not in named):
        usual = called(role) or [column for name in COLUMNS[role] for column in called(name)]
        found = [column for column in usual if column not in by_role.values()]
        if len(found) > 1 and role in KEYS:
            raise MetasenseError(
                f"{title} has both {found[0]} and {found[1]}. Say which is the {role} with "
                f"--column {role}=NAME."
            )
        if found:
            by_role[role] = found[0]
    if "context" not in by_role:
        for column in (column for name in _PERHAPS_CONTEXT for column in called(name)):
            advice = f"If it is the context, add --column context={column}"
            log.warning("%s: %s is not read. %s.", title, column, advice)
    return by_role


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
    trials = []
    for number, (given, score) in enumerate(zip(rows, scores, strict=True), 1):
        trials.append(
            {
                "item": given.item or f"row-{number}",
                "expert": given.expert or expert,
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


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, as a cut emoji leaves, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
