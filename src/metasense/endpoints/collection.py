"""Ask chat endpoints a user's prompts, and lay the graded answers out as trials."""

import logging
import math
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from metasense.endpoints.endpoint import Call, Endpoint
from metasense.endpoints.graders import BUILT_IN, GradeFunction, Grader, grader_of
from metasense.endpoints.messages import with_instruction
from metasense.endpoints.named_endpoints import EndpointSpec, named_endpoints
from metasense.endpoints.prompt_columns import PromptFormat
from metasense.endpoints.prompt_file import PromptRow, read_prompts
from metasense.endpoints.reading import gaps_in
from metasense.endpoints.spending import Spending, SpendingCapError
from metasense.endpoints.threads import in_threads
from metasense.endpoints.trial_file import check_trial_file, write_trial_file
from metasense.errors import MetasenseError
from metasense.trials import cells
from metasense.trials.formats.token_logprobs import is_long
from metasense.trials.roles import column_key

_COLUMN_TYPES = {
    **dict.fromkeys(["item", "expert"], "str"),
    "confidence": "float64",
    "correct": "boolean",
    **dict.fromkeys(["prediction", "label", "status"], "str"),
    **dict.fromkeys(["cost", "dollars", "seconds"], "float64"),
    **dict.fromkeys(["input_tokens", "output_tokens"], "Int64"),
    **dict.fromkeys(["input", "reply"], "str"),
}
_ANSWERS_TO_TELL = 20
log = logging.getLogger(__name__)


def collect(
    file: str | os.PathLike[str] | pd.DataFrame,
    *,
    endpoint: EndpointSpec | Sequence[EndpointSpec],
    model: str | Sequence[str] = (),
    out: str | os.PathLike[str] | None = None,
    grade: str | GradeFunction | None = None,
    choices: Sequence[str] = (),
    template: str | None = None,
    system: str | None = None,
    columns: Mapping[str, str] | None = None,
    keep: str | Sequence[str] = (),
    limit: int | None = None,
    encoding: str | None = None,
    max_dollars: float | None = None,
    cache: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Ask each endpoint every prompt, and grade the answers.

    Replies are cached, so a second call goes on where the first stopped, and pays for none twice.

    Args:
        file: A table in any format that trials may have, or a DataFrame. It has a column of
            prompts or chat messages, one of right answers, and perhaps choices.
        endpoint: The URL of a server with OpenAI's chat API, or a list of those. In place of a
            URL, a dict has `url`, and any of `model`, `name` and the `settings` below.
        model: The model at the endpoints that name none, or a list of models.
        out: Where to write the trials: a .parquet, .csv or .jsonl file.
        grade: By default "choice" for rows with choices, and "match" for the rest. Or a function,
            also as "FILE.py:NAME", that takes the answer and the row as a dict, and gives True,
            False or None for no grade.
        choices: The same choices for every row, such as the classes of texts.
        template: The prompt, with {} for the prompts' column and {NAME} for any other.
        system: The system prompt.
        columns: The column in each role: input, answer, choices, system or item.
        keep: Columns of the file to copy into the trials.
        limit: Ask only so many prompts, from the first.
        encoding: That of a text file.
        max_dollars: No call starts once this run has spent so much. It needs prices.
        cache: The folder of the replies, in place of the one in the user's cache.
        **settings: For all endpoints. `confidence` is "logprobs", "stated" or "agreement", among
            `samples` replies. `key_variable` names the environment variable that holds the key.
            `request` is a dict of further fields to send, such as temperature. `instruction`
            follows each prompt, in place of ours on how to reply. `input_price` and
            `output_price` are dollars for a million tokens. `requests_at_once`, `timeout` in
            seconds and `retries` are each endpoint's own.

    Returns:
        A row for each prompt and endpoint, which every function that takes trials takes.

    Raises:
        MetasenseError: Also at the spending cap. `out` then has the prompts that all endpoints
            have answered.
    """
    _check_limits(limit, max_dollars)
    source = file if isinstance(file, pd.DataFrame) else Path(file)
    if out is not None:
        check_trial_file(Path(out), source if isinstance(source, Path) else None)
    named = named_endpoints(endpoint, model, settings)
    grader = grader_of(grade)
    if isinstance(choices, str):
        raise MetasenseError(f"choices must be a list, not {choices!r}.")
    has_references = grade in BUILT_IN
    form = PromptFormat(columns or {}, template, system, choices, has_references, grade != "match")
    rows = read_prompts(source, form, encoding)[:limit]
    if has_references:
        _check_references(rows, needs_choices=grade == "choice")
    kept = _kept_columns([keep] if isinstance(keep, str) else keep, rows[0])

    spending = Spending(max_dollars)
    folder = None if cache is None else Path(cache)
    endpoints = {name: Endpoint(keys, spending, folder) for name, keys in named.items()}
    answered = _ask(endpoints, rows, is_brief=has_references)
    if answered:
        for name, asked in endpoints.items():
            _warn_of_doubts(name, asked, [(row, calls[name]) for row, calls in answered])
        trials = _trials(answered, grader, kept)
        if out is not None:
            write_trial_file(trials, Path(out))
    if len(answered) < len(rows):
        where = f", which are in {out}" if answered and out is not None else ""
        raise SpendingCapError(
            f"Stopped at the spending cap, having spent ${spending.dollars:g}. {len(answered):,} "
            f"of {len(rows):,} prompts have all their answers{where}. Run it again to go on: the "
            "replies so far are cached."
        )
    if spending.dollars:
        log.info("This run spent $%s.", f"{spending.dollars:g}")
    return trials


def _check_limits(limit: int | None, max_dollars: float | None) -> None:
    if limit is not None and limit < 1:
        raise MetasenseError(f"limit must be 1 or more, not {limit}.")
    if not (max_dollars is None or (isinstance(max_dollars, Real) and 0 <= max_dollars < math.inf)):
        raise MetasenseError(f"max_dollars must be a number from 0, not {max_dollars!r}.")


def _check_references(rows: Sequence[PromptRow], *, needs_choices: bool) -> None:
    free = [row for row in rows if not row.prompt.choices]
    if free and needs_choices:
        raise MetasenseError(
            f"Row {free[0].number} has no choices. Add a column `choices`, or --choices A,B."
        )
    if long := [row for row in free if all(map(is_long, row.references))]:
        log.warning(
            "%d right answers are long texts, first in row %d. A reply is right only if it has "
            "their very words, so grade with your own function: --grade FILE.py:NAME.",
            len(long),
            long[0].number,
        )


def _kept_columns(keep: Sequence[str], row: PromptRow) -> list[str]:
    by_key = {column_key(name): name for name in row.cells}
    for name in keep:
        if column_key(name) not in by_key:
            raise MetasenseError(f"There is no column {name} to keep, only {', '.join(row.cells)}.")
        if column_key(name) in map(column_key, _COLUMN_TYPES):
            raise MetasenseError(f"The trials have their own {name}, so rename yours to keep it.")
    return [by_key[column_key(name)] for name in keep]


def _ask(
    endpoints: Mapping[str, Endpoint], rows: Sequence[PromptRow], *, is_brief: bool
) -> list[tuple[PromptRow, dict[str, Call]]]:
    """The rows that every endpoint answered before the cap, each with its calls by expert."""

    def ask(job: tuple[PromptRow, Endpoint], stop: threading.Event) -> Call | None:
        row, endpoint = job
        *earlier, last = row.prompt.messages
        instruction = endpoint.instruction(row.prompt.choices, is_brief=is_brief)
        prompt = replace(row.prompt, messages=[*earlier, with_instruction(last, instruction)])
        try:
            return endpoint.ask(prompt, stop)
        except SpendingCapError:
            return None  # later prompts may be in the cache

    # Row by row, so that a fast endpoint cannot spend the cap on prompts that the others never get.
    jobs = [(row, endpoint) for row in rows for endpoint in endpoints.values()]
    at_once = sum(endpoint.settings.requests_at_once for endpoint in endpoints.values())
    results = iter(in_threads(ask, jobs, at_once, title="Asking"))
    answered = []
    for row in rows:
        calls = {name: call for name in endpoints if (call := next(results))}
        if len(calls) == len(endpoints):
            answered.append((row, calls))
    return answered


def _warn_of_doubts(name: str, endpoint: Endpoint, asked: list[tuple[PromptRow, Call]]) -> None:
    for sentence in gaps_in(name, [call.answer for _, call in asked]):
        log.warning("%s", sentence)
    if endpoint.settings.confidence == "stated":
        return
    confidences = [call.answer.confidence for _, call in asked if call.answer.prediction]
    if len(confidences) >= _ANSWERS_TO_TELL and set(confidences) == {1}:
        log.warning(
            "%s: every confidence is 1. The server may decode greedily, or repeat a cached reply. "
            "Try --request temperature=1.",
            name,
        )
    free = [call.answer.prediction or "" for row, call in asked if not row.prompt.choices]
    if n_long := sum(map(is_long, free)):
        log.warning(
            "%s: %d answers are long texts. Their confidence is in their exact words, and far "
            "below the chance of being right. Ask for a last line `Answer: …`, or use "
            "--confidence stated.",
            name,
            n_long,
        )


def _trials(
    answered: list[tuple[PromptRow, dict[str, Call]]], grader: Grader, kept: list[str]
) -> pd.DataFrame:
    records = [
        {
            "item": row.item,
            "expert": name,
            "confidence": call.answer.confidence,
            "correct": grader(call.answer, row),
            "prediction": call.answer.prediction,
            "label": row.references[0] if row.references else None,
            "status": call.answer.status,
            "dollars": call.dollars,
            "seconds": call.seconds,
            "input_tokens": call.input_tokens,
            "output_tokens": call.output_tokens,
            "input": row.prompt.question,
            "reply": call.answer.text,
            **{column: _kept_text(row.cells[column]) for column in kept},
        }
        for row, calls in answered
        for name, call in calls.items()
    ]
    trials = pd.DataFrame(records, columns=[*_COLUMN_TYPES, *kept]).astype(_COLUMN_TYPES)
    # One unit for all, or a cascade would compare dollars with seconds.
    all_are_priced = trials.groupby("expert")["dollars"].count().all()
    unit = "dollars" if all_are_priced else "seconds"
    if not all_are_priced:
        log.info("cost is in seconds, since dollars need each endpoint's prices and token counts.")
    trials["cost"] = trials[unit]
    return trials.drop(columns="label") if trials["label"].isna().all() else trials


def _kept_text(cell: object) -> str | None:
    return None if pd.isna(cell) is True else cells.name(cell)
