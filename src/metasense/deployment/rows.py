"""A saved arbiter that decides on rows of experts' answers."""

from pathlib import Path
from typing import Any

import pandas as pd

from metasense.selection.answers import Answer
from metasense.selection.arbiter import Arbiter


class RowArbiter:
    """A row has each expert's confidence, `NAME.prediction`, `NAME.probabilities` and `input`."""

    def __init__(self, file: Path) -> None:
        self._saved = file.read_bytes()
        self._running = Arbiter.from_json(self._saved)

    def decide(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A row of `expert`, `prediction` and `p_correct` for each."""
        arbiter = self._running  # a budget holds across requests
        if arbiter.runs_every_expert:
            # Deciding moves an arbiter's running means, so each request starts from the saved one.
            arbiter = Arbiter.from_json(self._saved)
        decisions = [_decision(arbiter, row) for row in rows.to_dict("records")]
        return pd.DataFrame(decisions, columns=["expert", "prediction", "p_correct"])


def _decision(arbiter: Arbiter, row: dict[Any, Any]) -> tuple[Any, ...]:
    given = {
        name: value
        for name, value in row.items()
        if pd.api.types.is_list_like(value) or not pd.isna(value)
    }
    answers = {
        name: Answer(
            given[name], given.get(f"{name}.prediction"), given.get(f"{name}.probabilities")
        )
        for name in arbiter.experts
        if name in given
    }
    if not answers and "input" in given:
        # No expert has run yet, and the caller asks which one should.
        answers = dict.fromkeys(arbiter.experts, Answer())
    decision = arbiter.choose(answers, input=given.get("input"))
    return decision.expert, decision.prediction, decision.p_correct
