"""Find which of a user's columns holds the response, the question, the context and the rest."""

import logging
import re
from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any, NamedTuple

from metasense.datasets.cell_values import as_list, as_record, is_absent
from metasense.datasets.contexts import CONTEXT_COLUMNS, context_text
from metasense.errors import MetasenseError
from metasense.scoring.rows import KEYS
from metasense.trials.roles import ROLES, column_key

NAMES = {
    "response": (
        *("response", "answer", "output", "actual_output", "completion", "reply", "summary"),
        *("prediction", "generation", "generated_answer", "model_answer", "model_output"),
    ),
    "question": ("question", "prompt", "query", "input", "user_input"),
    "messages": ("messages", "conversation"),
    "system": ("system", "system_prompt"),
    "context": CONTEXT_COLUMNS,
    "finish_reason": ("finish_reason", "stop_reason"),
    "item": tuple(ROLES["item"]),
    "expert": ("expert", "model", "model_name"),
    "correct": ("correct", "is_correct", "supported"),
}
# Tracing tools such as LangSmith and Langfuse keep the fields one level down, under these.
WRAPPERS = ("inputs", "input", "outputs", "output", "request")
_NUMBERED_PASSAGE = re.compile(r"(?:context|passage|document|chunk)\d+")
# Such a column may hold a context, or only say where it came from.
_PERHAPS_CONTEXT = re.compile(r"context|passage|chunk|retriev|source|evidence|knowledge|docs")
log = logging.getLogger(__name__)


class Column(NamedTuple):
    name: str
    cells: list[Any]

    @property
    def key(self) -> str:
        """What roles are matched by. `outputs.answer` counts as `answer`."""
        wrapper, _, field = self.name.partition(".")
        return column_key(field if field and wrapper in WRAPPERS else self.name)


def columns_by_role(
    columns: list[Column], title: str, named: Mapping[str, str] | None = None
) -> dict[str, Column]:
    """`named` has the columns that `--column` chose. It is None where there is no such flag."""
    by_role = {role: _named_column(columns, name, title) for role, name in (named or {}).items()}
    taken = {column.name for column in by_role.values()}
    unwrapped = [inner for c in columns if c.name not in taken for inner in _unwrapped(c)]
    free = _with_passages_joined([column for column in unwrapped if column.name not in taken])
    for role in (role for role in NAMES if role not in by_role):
        found = _candidates(free, role)
        if len(found) > 1 and role in KEYS:
            flag = f"Say which is the {role} with --column {role}=NAME"
            advice = "Keep one of them" if named is None else flag
            raise MetasenseError(f"{title} has both {found[0].name} and {found[1].name}. {advice}.")
        if found:
            by_role[role] = found[0]
    if "context" not in by_role or _is_empty(by_role["context"]):
        for name in (c.name for c in free if _PERHAPS_CONTEXT.search(c.key) and not _is_empty(c)):
            advice = "name it context" if named is None else f"add --column context={name}"
            log.warning("%s: %s is not read. If it is the context, %s.", title, name, advice)
    return by_role


def _candidates(columns: list[Column], role: str) -> list[Column]:
    """Those with one of the role's names, but for empty ones and copies."""
    keys = set(map(column_key, NAMES[role]))
    found = [column for column in columns if column.key in keys]
    # DeepEval's `context` is the ideal one, and not what was retrieved.
    if role != "context":
        found = [column for column in found if column.key == column_key(role)] or found
    if len(found) < 2:
        return found
    filled: dict[str, Column] = {}
    for column in found:
        if not _is_empty(column):
            filled.setdefault(repr(column.cells), column)
    return list(filled.values()) or found[:1]


def _is_empty(column: Column) -> bool:
    return all(map(is_absent, column.cells))


def _named_column(columns: list[Column], name: str, title: str) -> Column:
    """By its name, or by a path into its cells, such as `outputs.documents.0`."""
    found = [column for column in columns if column_key(column.name) == column_key(name)]
    if len(found) > 1:
        raise MetasenseError(f"{title} has two columns named {name}.")
    if found:
        return found[0]
    outer, *steps = name.split(".")
    for column in (column for column in columns if column.name == outer):
        inner = Column(name, [_at_path(cell, steps) for cell in column.cells])
        if not _is_empty(inner):
            return inner
    names = ", ".join(inner.name for column in columns for inner in _unwrapped(column))
    raise MetasenseError(f"{title} has no column {name}, only {names}.")


def _at_path(cell: Any, steps: list[str]) -> Any:
    for step in steps:
        by_step = as_record(cell) or {str(place): own for place, own in enumerate(as_list(cell))}
        cell = by_step.get(step)
    return cell


def _unwrapped(column: Column) -> list[Column]:
    """A column for each field of a wrapper. A message or a whole completion stays as it is."""
    if column.name not in WRAPPERS:
        return [column]
    cells = column.cells
    # Under `input` or `output`, JSON as text may be the very question or response.
    if column.name in ("inputs", "outputs"):
        cells = [as_record(cell) or cell for cell in cells]
    records = [cell for cell in cells if isinstance(cell, Mapping)]
    fields = dict.fromkeys(str(field) for record in records for field in record)
    if not fields or fields.keys() & {"content", "choices"}:
        return [column]
    return [
        Column(f"{column.name}.{field}", [_at_path(cell, [field]) for cell in cells])
        for field in fields
    ]


def _with_passages_joined(columns: list[Column]) -> list[Column]:
    """`context_1`, `context_2` and so on are one context."""
    numbered = [column for column in columns if _NUMBERED_PASSAGE.fullmatch(column.key)]
    if not numbered:
        return columns
    numbered.sort(key=lambda column: int(column.key.lstrip(ascii_lowercase)))
    rows = zip(*(column.cells for column in numbered), strict=True)
    joined = Column("contexts", [list(map(context_text, row)) for row in rows])
    return [joined, *(c for c in columns if not _NUMBERED_PASSAGE.fullmatch(c.key))]
