"""Read a user's own questions."""

import logging
import re
import string
from dataclasses import replace
from pathlib import Path

import pandas as pd

from metasense.datasets.cell_values import as_list, cell_text, is_absent
from metasense.datasets.contexts import CONTEXT_COLUMNS, context_text
from metasense.datasets.question import NO_CHOICE, Question
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.formats.files import read_table
from metasense.trials.formats.header import Header
from metasense.trials.roles import column_key

_ANSWER_COLUMNS = ("answer", "answers", "answerkey")
_CHOICE_COLUMN = re.compile(r"(?:choice|option)?([a-j])|(?:choice|option)(\d+)")
log = logging.getLogger(__name__)


def read_question_file(path: Path, source: str) -> list[Question]:
    """Rows of `question` and `answer`. Choices are a list in `choices`, or columns A, B, C…

    A `context` column holds a passage to read before the question, or a list of them.
    """
    frame = read_table(path, Header(["question"]))
    frame = frame.set_axis([column_key(name) for name in frame], axis=1)
    answer_column = next((name for name in _ANSWER_COLUMNS if name in frame), None)
    if "question" not in frame or answer_column is None or frame.empty:
        raise MetasenseError(f"{path} needs rows with a question column and an answer column.")
    choice_columns = find_choice_columns(list(frame))
    context_column = _context_column(frame, path)
    wanted = ["question", "choices", context_column, answer_column, *choice_columns]
    used = frame.columns[frame.columns.isin(wanted)]
    if used.has_duplicates:
        raise MetasenseError(f"{path} has two columns named {used[used.duplicated()][0]}.")
    questions, incomplete = [], []
    for number, row in frame[used].iterrows():
        try:
            choices = choices_by_key(row, choice_columns)
            text = cell_text(row["question"])
            written = [cell_text(cell) for cell in as_list(row[answer_column])]
            answers = [answer for answer in written if answer]
            if text and answers:
                question = _question(f"{source}/{number}", source, text, choices, answers)
                context = context_text(row[context_column]) if context_column else ""
                questions.append(replace(question, context=context, long=bool(context)))
            else:
                incomplete.append(number)
        except ValueError as error:
            raise MetasenseError(f"{path}, row {number}: {error}.") from error
    if not questions:
        raise MetasenseError(f"{path} has no row with both a question and an answer.")
    if incomplete:
        log.warning(
            "Left out %d of %d rows without a question or an answer, first in %s, row %d.",
            len(incomplete),
            len(frame),
            path,
            incomplete[0],
        )
    return questions


def find_choice_columns(columns: list[str]) -> dict[str, str]:
    """The key of each column that holds a choice, such as `b` or `2`, in the order of the keys."""
    keys = {}
    for column in columns:
        if match := _CHOICE_COLUMN.fullmatch(column):
            letter, number = match.groups()
            keys[column] = letter or number
    order = cells.in_order(set(keys.values()))
    return {column: keys[column] for column in sorted(keys, key=lambda c: order.index(keys[c]))}


def choices_by_key(row: pd.Series, choice_columns: dict[str, str]) -> dict[str, str]:
    """A key is the letter or number by which an answer may name its choice."""
    if "choices" not in row:
        keys = list(choice_columns.values())
        choices = [row[column] for column in choice_columns]
    elif isinstance(row["choices"], dict) and {"label", "text"} <= row["choices"].keys():
        keys = [cells.label(label) for label in row["choices"]["label"]]
        choices = list(row["choices"]["text"])
    else:
        choices = as_list(row["choices"])
        past_z = [f"#{number}" for number in range(len(choices))]
        keys = [*string.ascii_lowercase, *past_z][: len(choices)]
    texts = [cell_text(choice) for choice in choices]
    return {key: text for key, text in zip(keys, texts, strict=True) if text}


def _context_column(frame: pd.DataFrame, path: Path) -> str | None:
    keys = set(map(column_key, CONTEXT_COLUMNS))
    filled = [
        str(name) for name, own in frame.items() if name in keys and not all(map(is_absent, own))
    ]
    if len(filled) > 1:
        log.warning("%s has two contexts, %s and %s, so neither is read.", path, *filled[:2])
    return filled[0] if len(filled) == 1 else None


def _question(
    item: str, source: str, text: str, by_key: dict[str, str], answers: list[str]
) -> Question:
    if not by_key:
        return Question(item, source, text, choices=[], answer=NO_CHOICE, references=answers)
    choices = list(by_key.values())
    if len(set(choices)) < 2 or len(answers) > 1:
        raise ValueError("a question with choices needs two or more of them, and one answer")
    return Question(item, source, text, choices, choices.index(choice_meant(answers[0], by_key)))


def choice_meant(answer: str, by_key: dict[str, str]) -> str:
    """A bare number could count from 0 or from 1, so it is never taken as a place in a list."""
    normalised = cells.label(answer)
    if answer in by_key.values():
        meant = {answer}
    else:
        meant = {choice for choice in by_key.values() if cells.label(choice) == normalised}
    if normalised in by_key:
        meant.add(by_key[normalised])
    if len(meant) != 1:
        cause = "could mean two of its choices" if meant else "is neither a choice nor its letter"
        raise ValueError(f"the answer {answer[:40]!r} {cause}")
    return meant.pop()
