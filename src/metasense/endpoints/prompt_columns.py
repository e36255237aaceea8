"""What each column of a file of prompts is for."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials.formats.header import Header
from metasense.trials.roles import ROLES, column_key

COLUMNS = {
    "input": ["prompt", "question", "input", "messages", "text", "query", "problem"],
    "answer": [
        *("answer", "answers", "answer_key", "correct_answer", "reference", "references"),
        *("label", "target", "ideal", "expected", "expected_answer", "gold", "ground_truth"),
    ],
    "choices": ["choices", "options"],
    "system": ["system", "system_prompt"],
    "item": ROLES["item"],
}
# Left out of the prompt, these would leave the model to guess.
_CONTEXT_COLUMNS = ("context", "passage", "document", "article", "instruction")
PLACEHOLDER = re.compile(r"\{([\w -]*)\}")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PromptFormat:
    """How rows become prompts. `collect` explains each attribute."""

    columns: Mapping[str, str]
    template: str | None
    system: str | None
    choices: Sequence[str]
    needs_answers: bool = True
    uses_choices: bool = True

    @property
    def placeholders(self) -> list[str]:
        return PLACEHOLDER.findall(self.template or "{}")


def header_of(form: PromptFormat) -> Header:
    named = [form.columns.get("input"), *form.placeholders]
    return Header(
        [*filter(None, named), *COLUMNS["input"]],
        hint=" Name the prompts' column with --column input=NAME.",
        other_names=[name for names in COLUMNS.values() for name in names],
    )


def columns_by_role(frame: pd.DataFrame, form: PromptFormat, title: str) -> dict[str, str]:
    _check_names(frame, form, title)
    by_key = {column_key(name): name for name in frame}
    columns = {role: by_key[column_key(name)] for role, name in form.columns.items()}
    in_template = {by_key[column_key(name)] for name in form.placeholders if name}
    needs_input = "" in form.placeholders
    for role, names in COLUMNS.items():
        if role in columns or (role == "input" and not needs_input):
            continue
        # The answer is looked for in the template too, so that giving it away is noticed.
        taken = {*columns.values(), *(in_template if role in ("input", "system") else ())}
        present = [by_key[key] for key in map(column_key, names) if key in by_key]
        found = [name for name in present if name not in taken]
        is_unused = role == "answer" and not form.needs_answers
        if len(found) > 1 and role != "item" and not is_unused:
            joining = ", or join them with --template" if role == "input" else ""
            raise MetasenseError(
                f"{title} has both {found[0]} and {found[1]}. Say which is the {role} with "
                f"--column {role}=NAME{joining}."
            )
        if found:
            columns[role] = found[0]
    if needs_input and "input" not in columns:
        raise header_of(form).missing(title, ", ".join(frame))
    sent = {*in_template, columns.get("input")}
    if form.needs_answers and "answer" in columns and columns["answer"] in sent:
        raise MetasenseError(f"The prompt would give away the answer, in {columns['answer']}.")
    contexts = {by_key[key] for key in _CONTEXT_COLUMNS if key in by_key}
    for name in sorted(contexts - in_template - set(columns.values())):
        log.warning("%s: %s is not sent. To send it, add --template '{%s} {}'.", title, name, name)
    return columns


def _check_names(frame: pd.DataFrame, form: PromptFormat, title: str) -> None:
    keys = frame.columns.map(column_key)
    if keys.has_duplicates:
        twice = frame.columns[keys.duplicated()][0]
        raise MetasenseError(f"{title} has two columns named {twice}.")
    if unknown := form.columns.keys() - COLUMNS.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(COLUMNS)}.")
    if not form.placeholders:
        raise MetasenseError("The template needs {} where the prompt goes, or {NAME} for a column.")
    for name in filter(None, [*form.columns.values(), *form.placeholders]):
        if column_key(name) not in keys:
            raise MetasenseError(f"{title} has no column {name}, only {', '.join(frame)}.")
