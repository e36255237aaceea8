"""From the rows of a request to the items that a selector's experts were fitted on."""

from typing import Any

import pandas as pd

from metasense.datasets.table_file import number_of, text_of
from metasense.deployment.bundle import Card
from metasense.errors import MetasenseError
from metasense.experts.expert import ExpertItem, ExpertQuestion


def items_of(rows: pd.DataFrame, card: Card) -> list[ExpertItem]:
    if missing := [name for name in card.columns if name not in rows]:
        raise MetasenseError(f"The input has no column {missing[0]}.")
    items = []
    for number, row in enumerate(rows.to_dict("records"), 1):
        try:
            items.append(ExpertItem(f"row {number}", _content(row, card)))
        except ValueError as error:
            raise MetasenseError(f"Row {number} of the input: {error}.") from error
    return items


def _content(row: dict[str, Any], card: Card) -> Any:
    if card.kind == "rows":
        return {name: _value(row[name], name, kind) for name, kind in card.columns.items()}
    (name,) = card.columns
    if card.kind == "images":
        if not isinstance(row[name], bytes | bytearray):
            raise ValueError(f"{name} must be the bytes of an image file")
        return bytes(row[name])
    if (text := text_of(row[name])) is None:
        raise ValueError(f"{name} is empty")
    if card.kind == "texts":
        return text
    choices = row["choices"] if pd.api.types.is_list_like(row.get("choices")) else []
    return ExpertQuestion(text, tuple(map(str, choices)))


def _value(cell: Any, name: str, kind: str) -> float | str | None:
    text = text_of(cell)
    if text is None or kind == "string":
        return text
    if (number := number_of(text)) is None:
        raise ValueError(f"{name} must be a number, not {text[:40]!r}")
    return number
