"""Read a user's prompts, with their choices and right answers."""

import logging
import string
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.datasets.cell_values import as_list, cell_text
from metasense.datasets.question_file import choice_meant, choices_by_key, find_choice_columns
from metasense.endpoints.messages import messages_in, text_of, with_text
from metasense.endpoints.prompt import Prompt, keyed, listed_choices, listing
from metasense.endpoints.prompt_columns import PLACEHOLDER, PromptFormat, columns_by_role, header_of
from metasense.errors import MetasenseError
from metasense.trials.formats.files import numbered, read_table
from metasense.trials.roles import column_key

_LETTERS = string.ascii_uppercase[:10]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PromptRow:
    """One row of the file.

    Attributes:
        prompt: As it is sent, but for the instruction on how to reply.
        references: The right choice's text, or the accepted free answers.
        cells: All of the row, by the file's own column names.
    """

    number: int
    item: str
    prompt: Prompt
    references: list[str]
    cells: dict[str, Any]


def read_prompts(
    source: Path | pd.DataFrame, form: PromptFormat, encoding: str | None = None
) -> list[PromptRow]:
    title = str(source) if isinstance(source, Path) else "The table"
    if isinstance(source, Path):
        frame = read_table(source, header_of(form), encoding)
    else:
        frame = numbered(source).rename(columns=str)
    # Spreadsheets add columns without a name.
    frame = frame.loc[:, frame.columns != ""]
    columns = columns_by_role(frame, form, title)
    rows, incomplete = [], []
    for number, cells in zip(frame.index, frame.to_dict("records"), strict=True):
        try:
            row = _row(number, cells, columns, form)
        except ValueError as error:
            raise MetasenseError(f"{title}, row {number}: {error}.") from error
        if row and (row.references or not form.needs_answers):
            rows.append(row)
        else:
            incomplete.append(number)
    if not rows:
        raise MetasenseError(
            f"{title} has no row with both a prompt and an answer. Name the right answers' column "
            "with --column answer=NAME, or grade with your own function: --grade FILE.py:NAME."
        )
    if incomplete:
        log.warning(
            "Left out %d of %d rows without a prompt or an answer, first in %s, row %d.",
            len(incomplete),
            len(frame),
            title,
            incomplete[0],
        )
    rows = _with_items(rows, has_ids="item" in columns, title=title)
    return _with_choices_from_prompts(rows) if form.uses_choices else rows


def _row(
    number: int, cells: dict[str, Any], columns: dict[str, str], form: PromptFormat
) -> PromptRow | None:
    """None if it has no prompt."""
    by_role = {role: cells[name] for role, name in columns.items()}
    messages = messages_in(by_role.get("input"))
    # A user's function alone knows what its answers mean.
    written = as_list(by_role.get("answer")) if form.needs_answers else []
    answers = [text for text in map(cell_text, written) if text]
    if messages[-1]["role"] == "assistant":
        # Files for fine-tuning end with the right reply.
        right_reply = text_of(messages.pop())
        if right_reply and form.needs_answers and not answers:
            answers = [right_reply]
    if not messages or messages[-1]["role"] != "user":
        raise ValueError("the chat must end with a message of the user")
    question = _filled(form.template or "{}", text_of(messages[-1]), cells)
    if not question:
        return None
    by_key = _choices(by_role, cells, form)
    if by_key and len(set(by_key.values())) < 2:
        raise ValueError("a question with choices needs two or more of them")
    if by_key:
        answers = [choice_meant(answer, by_key) for answer in answers]
    choices = keyed(list(by_key.values())) if form.uses_choices else {}
    messages[-1] = with_text(messages[-1], listing(question, choices))
    system = form.system or cell_text(by_role.get("system"))
    if system:
        others = [message for message in messages if message["role"] != "system"]
        messages = [{"role": "system", "content": system}, *others]
    prompt = Prompt(messages, question, choices)
    return PromptRow(number, cell_text(by_role.get("item")), prompt, answers, cells)


def _filled(template: str, prompt: str, cells: dict[str, Any]) -> str:
    """Empty if all that it takes from the row is."""
    by_key = {column_key(name): cell for name, cell in cells.items()}
    texts = {
        name: cell_text(by_key[column_key(name)]) if name else prompt
        for name in PLACEHOLDER.findall(template)
    }
    filled = PLACEHOLDER.sub(lambda match: texts[match[1]], template)
    return filled.encode(errors="replace").decode() if any(texts.values()) else ""


def _choices(by_role: dict[str, Any], cells: dict[str, Any], form: PromptFormat) -> dict[str, str]:
    """Each by the letter or number with which the file's answer may name it."""
    if form.choices:
        return choices_by_key(pd.Series({"choices": list(form.choices)}), {})
    if "choices" in by_role:
        cell = by_role["choices"]
        if isinstance(cell, dict) and "text" not in cell:
            cell = {"label": list(cell), "text": list(cell.values())}
        return choices_by_key(pd.Series({"choices": cell}), {})
    in_template = set(map(column_key, form.placeholders))
    by_key = {column_key(name): cell for name, cell in cells.items()}
    choice_columns = find_choice_columns([key for key in by_key if key not in in_template])
    return choices_by_key(pd.Series(by_key), choice_columns) if choice_columns else {}


def _with_items(rows: list[PromptRow], *, has_ids: bool, title: str) -> list[PromptRow]:
    """Without ids, the rows are counted from 1, which gives the same items in every format."""
    if not has_ids:
        return [replace(row, item=str(place)) for place, row in enumerate(rows, 1)]
    seen = set()
    for row in rows:
        if not row.item or row.item in seen:
            fault = f"repeats the id {row.item[:40]!r}" if row.item else "has no id"
            raise MetasenseError(
                f"{title}, row {row.number} {fault}. Give each row its own, or remove that column."
            )
        seen.add(row.item)
    return rows


def _with_choices_from_prompts(rows: list[PromptRow]) -> list[PromptRow]:
    """Where the answer is a letter, the prompt lists the choices, and "A" is no article."""
    letters = [_letter_of(row) for row in rows]
    all_letters = ""
    if all(letters):
        all_letters = _LETTERS[: max(4, _LETTERS.index(max(letters)) + 1)]
    completed = []
    for row, letter in zip(rows, letters, strict=True):
        listed = listed_choices(row.prompt.question) if letter else {}
        if not {"A", "B", letter} <= listed.keys():
            listed = {key: key for key in all_letters}
        if listed:
            prompt = replace(row.prompt, choices=listed)
            row = replace(row, prompt=prompt, references=[listed[letter]])
        completed.append(row)
    return completed


def _letter_of(row: PromptRow) -> str:
    """The right answer, if it is a choice's letter and the row has no choices of its own."""
    if row.prompt.choices or len(row.references) != 1:
        return ""
    letter = row.references[0].strip("().").upper()
    return letter if len(letter) == 1 and letter in _LETTERS else ""
