"""Gather a table's rows, one for each answer or label, into a record for each item."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from metasense.errors import MetasenseError
from metasense.monitoring.records import ItemRecord, RecordedAnswer

_WHOLE_NUMBER = re.compile(r"^(-?[0-9]+)\.0+$")
_COLUMNS = [
    *("item", "expert", "answered", "confidence", "score", "prediction", "cost"),
    *("correct", "label", "selected_correct", "selected", "p_correct", "abstained"),
]


def records_of(rows: pd.DataFrame, place: Callable[[int], str]) -> list[ItemRecord]:
    """In the order of their first rows. A row that repeats an earlier one counts once.

    Args:
        rows: With `item`, `answered` and any of the other `_COLUMNS`.
        place: Says where the row with this index stands, for a message.
    """
    rows = rows.reindex(columns=_COLUMNS).astype(object)
    records: dict[str, ItemRecord] = {}
    for row in rows.where(rows.notna(), None).itertuples():
        part = _record_of(row)
        record = records.setdefault(str(part.name), part)
        if record is part:
            continue
        if cause := _contradiction(record, part):
            whose = f", expert {row.expert}" if row.expert else ""
            raise MetasenseError(f"{place(row.Index)} (item {row.item}{whose}) {cause}.")
        if part.selected:  # its row tells of the decision, where the rows differ
            record.p_correct, record.abstained = part.p_correct, part.abstained
        record.fill_from(part)
    return list(records.values())


def _record_of(row: Any) -> ItemRecord:
    # A table with an empty id is often saved with 7.0 for 7.
    name = _WHOLE_NUMBER.sub(r"\1", str(row.item))
    record = ItemRecord(name, label=row.label, p_correct=row.p_correct)
    if row.answered:
        answer = RecordedAnswer(row.confidence, row.score, row.prediction, row.cost)
        record.answers[row.expert] = answer
    if row.correct is not None:
        record.grades[row.expert] = float(row.correct)
    if row.selected_correct is not None:
        record.selected_correct = float(row.selected_correct)
    if row.selected:
        record.selected = row.expert
    if row.abstained is not None:
        record.abstained = bool(row.abstained)
    return record


def _contradiction(record: ItemRecord, part: ItemRecord) -> str | None:
    if not record.answers_agree(part):
        return "repeats an earlier row with another answer. Keep one for each item and expert"
    if not record.labels_agree(part):
        return "has another label or grade than the item's earlier rows"
    return None
