"""Score responses that exist: against their context where they have one, and else by a model."""

import logging
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from metasense.errors import MetasenseError
from metasense.hardware import choose_hardware
from metasense.llm.flags import ANSWER_CUT, EMPTY
from metasense.llm.response_confidence import DEFAULT_MODEL, ResponseConfidence
from metasense.llm.response_score import Score
from metasense.scoring.cleaning import clean_text, cleaned
from metasense.scoring.columns import Column, columns_by_role
from metasense.scoring.flags import EMPTY_CONTEXT, looks_cut
from metasense.scoring.grounding import Grounding
from metasense.scoring.rows import Row, row_from
from metasense.scoring.words import split_words
from metasense.settings import HardwareSettings, settings_from

PathOrName = str | os.PathLike[str]
SHIPPED = Path(__file__).with_name("ragtruth_head.safetensors")
_RESPONSES_OF_A_CONTEXT_AT_ONCE = 32
log = logging.getLogger(__name__)


class Scorer:
    """Gives a confidence for responses from any model, and marks their doubtful parts.

    Each model is loaded when a row first needs it, and then kept. Threads take turns.

    Args:
        head: For rows with a context, a head that the pipeline's `grounding` stage wrote. By
            default the shipped one, which learned from RAGTruth.
        reader: A folder or Hub name with a copy of the model that the head was trained with. By
            default the one that the head names: SmolLM2-135M-Instruct for the shipped head.
        model: For rows without a context, the language model that judges them. This and the next
            two are as in `metasense.llm.ResponseConfidence`.
        adapter: In its place, the folder that `metasense train` wrote.
        method: How it judges, such as `p_true` or `semantic_entropy`.
        device: `auto`, `cpu`, `cuda` or `mps`.
        precision: `auto`, `fp32`, `bf16` or `fp16`.
    """

    def __init__(
        self,
        *,
        head: PathOrName | None = None,
        reader: PathOrName | None = None,
        model: PathOrName | None = None,
        adapter: PathOrName | None = None,
        method: str | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._hardware = settings_from(HardwareSettings, device=device, precision=precision)
        self._head = Path(head) if head else SHIPPED
        self._reader = os.fspath(reader) if reader else None
        self._model, self._adapter, self._method = model, adapter, method
        self._lock = threading.Lock()

    def score(
        self, rows: Iterable[Mapping[str, Any] | Row] | pd.DataFrame, *, progress: bool = False
    ) -> list[Score]:
        """Score responses. Those that share a question and a context are read in one pass.

        Args:
            rows: Each has a `response`, a `question` or `messages`, and optionally a `context`: a
                text, a record, or a list of those. It may have a `system` prompt, and the server's
                `finish_reason`. With a context, the question may be missing.
            progress: Whether to draw a bar, if standard error is a terminal.

        Returns:
            A score for each row, in order.

        Raises:
            MetasenseError: If a row is malformed, or a model or the head cannot be used.
        """
        checked = _checked(rows)
        has_words = [bool(split_words(cleaned(row.response).text)) for row in checked]
        by_context: dict[tuple[str, str], list[int]] = defaultdict(list)
        without_context = []
        for place, row in enumerate(checked):
            if not (context := clean_text(row.context)):
                without_context += [place] if row.response.strip() else []
            elif has_words[place]:
                by_context[clean_text(row.question), context].append(place)
        if by_context and not without_context and (self._model or self._adapter or self._method):
            log.warning("Every row has a context, so the model, adapter and method are not used.")

        scores = [Score(0.0, [], [EMPTY]) for _ in checked]
        with self._lock:
            found = list(self._by_model(checked, without_context))
            n_grounded = sum(map(len, by_context.values()))
            hidden = None if progress and n_grounded > 1 else True
            grounded = self._by_context(checked, by_context)
            found += tqdm(grounded, total=n_grounded, unit="response", leave=False, disable=hidden)
        for place, score in found:
            scores[place] = _with_flags_of(checked[place], score)
        return scores

    @cached_property
    def _grounding(self) -> Grounding:
        return Grounding(self._head, self._reader, choose_hardware(self._hardware))

    @cached_property
    def _confidence(self) -> ResponseConfidence:
        judge = self._adapter or self._model or DEFAULT_MODEL
        log.info("Rows without a context are judged by what %s knows.", judge)
        device, precision = self._hardware.device, self._hardware.precision
        return ResponseConfidence(
            self._model, self._adapter, method=self._method, device=device, precision=precision
        )

    def _by_context(
        self, rows: list[Row], by_context: dict[tuple[str, str], list[int]]
    ) -> Iterator[tuple[int, Score]]:
        for (question, context), places in by_context.items():
            for start in range(0, len(places), _RESPONSES_OF_A_CONTEXT_AT_ONCE):
                batch = places[start : start + _RESPONSES_OF_A_CONTEXT_AT_ONCE]
                responses = [rows[place].response for place in batch]
                scores = self._grounding.score(question, context, responses)
                yield from zip(batch, scores, strict=True)

    def _by_model(self, rows: list[Row], places: list[int]) -> Iterator[tuple[int, Score]]:
        if not places:
            return
        # The other rows go in as empty responses, so that an error counts rows as the caller does.
        conversations = [[{"role": "user", "content": "-"}] for _ in rows]
        responses = [""] * len(rows)
        for place in places:
            conversations[place], responses[place] = rows[place].messages, rows[place].response
        judged = self._confidence.score(conversations, responses)
        for place in places:
            yield place, judged[place]


def _checked(rows: Iterable[Mapping[str, Any] | Row] | pd.DataFrame) -> list[Row]:
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise MetasenseError("Give a list of rows, each a dict with a response.")
    checked = []
    records = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    for number, given in enumerate(records, 1):
        if isinstance(given, Row):
            checked.append(given)
            continue
        if not isinstance(given, Mapping):
            raise MetasenseError(f"Row {number} is a {type(given).__name__}, and must be a dict.")
        columns = [Column(str(name), [cell]) for name, cell in given.items()]
        try:
            by_role = columns_by_role(columns, f"Row {number}")
            checked.append(row_from({role: column.cells[0] for role, column in by_role.items()}))
        except ValueError as error:
            raise MetasenseError(f"Row {number}: {error}.") from error
    return checked


def _with_flags_of(row: Row, score: Score) -> Score:
    # What the server said counts for more than how the text looks.
    is_cut = looks_cut(row.response) if row.was_cut is None else row.was_cut
    raised = {ANSWER_CUT: is_cut, EMPTY_CONTEXT: row.lacks_context}
    flags = [flag for flag, is_raised in raised.items() if is_raised and flag not in score.flags]
    return replace(score, flags=[*flags, *score.flags])
