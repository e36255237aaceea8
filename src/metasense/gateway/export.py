"""The journal as a table of trials."""

import json
import math
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from metasense.gateway.journal import Event, Journal
from metasense.selection.stored import stored_answer

_COLUMN_TYPES = {
    **dict.fromkeys(["item", "expert", "prediction"], "str"),
    **dict.fromkeys(["confidence", "score", "correct"], "float64"),
    **dict.fromkeys(["label", "given_label"], "str"),
    "cost": "float64",
    "selected": "bool",
    "p_correct": "float64",
    "abstained": "bool",
    **dict.fromkeys(["decision_correct", "decision_cost"], "float64"),
    **dict.fromkeys(["time", "input"], "str"),
    "probabilities": "object",
}
_ONLY_IF_FILLED = ("score", "given_label", "input", "probabilities")


class Attempt(NamedTuple):
    """One chat, whether or not it came to a decision."""

    position: int
    time: str
    asked: list[str]
    failed: list[str]
    has_answer: bool
    is_capped: bool  # refused at the daily cap
    dollars: float


@dataclass(frozen=True)
class JournalTable:
    """What `read_journal` gives.

    Attributes:
        frame: A row for each reply, in the order of the decisions. `correct` is from 0 to 1, or
            missing. docs/gateway.md explains the columns.
        position: Of the last event read. Give it as `after` to go on from here.
        identity: Tells this journal from every other.
        max_error: The arbiter's promise, if it makes one.
        budget: Its budget, if it has one.
        classes: What the probabilities are of.
        ratings: Whether the confidences are ratings.
        in_burn_in: The items that the budget did not apply to.
        attempts: The chats after the position, in order.
    """

    frame: pd.DataFrame
    position: int
    identity: str
    max_error: float | None
    budget: float | None
    classes: tuple[str, ...] = ()
    ratings: bool = False
    in_burn_in: frozenset[str] = frozenset()
    attempts: tuple[Attempt, ...] = ()


def read_journal(state: str, after: int = 0) -> JournalTable:
    """Every item whose decision or feedback came after a position. A gateway may be running.

    Args:
        state: The gateway's folder or PostgreSQL URL.
        after: The `position` of an earlier reading.
    """
    with closing(Journal(state)) as journal:
        with journal.reading():
            snapshot = journal.snapshot()
        arguments = json.loads(snapshot["arbiter"])["arguments"] if snapshot else {}
        in_burn_in, attempts = set(), []
        rows: dict[str, tuple[int, list[dict[str, Any]]]] = {}  # by item, with their position
        position = after
        with journal.reading():
            for event in journal.events(after):
                position = event.position
                if "dollars" in event.body:
                    attempts.append(_attempt_of(event))
                if event.kind == "decision":
                    item = str(event.body["decision"]["item"])
                    rows[item] = (position, _rows_of(event))
                    if event.body["entry"]["record"]["number"] < arguments.get("burn_in", 0):
                        in_burn_in.add(item)
                elif event.kind == "feedback" and "outcomes" in event.body:
                    item = str(event.body["item"])
                    if item not in rows:
                        decision = journal.of_item(item)["decision"]
                        rows[item] = (decision.position, _rows_of(decision))
                    _add_feedback(rows[item][1], event.body)
    in_order = [row for _, of_item in sorted(rows.values(), key=lambda r: r[0]) for row in of_item]
    frame = pd.DataFrame(in_order, columns=list(_COLUMN_TYPES)).astype(_COLUMN_TYPES)
    frame = frame.drop(columns=[name for name in _ONLY_IF_FILLED if not frame[name].count()])
    return JournalTable(
        frame,
        position,
        journal.identity,
        max_error=arguments.get("max_error"),
        budget=arguments.get("budget"),
        classes=tuple(map(str, arguments.get("classes", ()))),
        ratings=arguments.get("confidence_kind") == "rating",
        in_burn_in=frozenset(in_burn_in),
        attempts=tuple(attempts),
    )


def as_trials(table: JournalTable) -> pd.DataFrame:
    """With the columns that `read_trials` expects, and none that is empty."""
    trials = table.frame.copy()
    if trials["correct"].dropna().isin([0, 1]).all():
        trials["correct"] = trials["correct"].astype("boolean")
    else:
        trials = trials.rename(columns={"correct": "quality"})
    optional = ["prediction", "label", "cost", "decision_correct", "decision_cost"]
    return trials.drop(columns=[name for name in optional if not trials[name].count()])


def _attempt_of(event: Event) -> Attempt:
    body = event.body
    calls = body.get("decision", body)
    return Attempt(
        event.position,
        body["time"],
        calls["asked"],
        calls["failed"],
        has_answer=calls.get("p_correct") is not None,
        is_capped=body.get("is_capped", False),
        dollars=body["dollars"],
    )


def _rows_of(event: Event) -> list[dict[str, Any]]:
    body, decision = event.body, event.body["decision"]
    of_item = {
        "item": _text(decision["item"]),
        "p_correct": decision["p_correct"],
        "abstained": decision["abstained"],
        "decision_cost": decision["cost"],
        "time": body["time"],
        "input": _text(body.get("input")),
    }
    rows = []
    for name in body["answers"] | body.get("replies", {}):
        answer = stored_answer(body["answers"].get(name, {}))
        probabilities = answer.probabilities
        cost = body.get("replies", {}).get(name, {}).get("cost", answer.cost)
        own = {
            "expert": name,
            "prediction": _text(answer.prediction),
            "confidence": answer.confidence,
            "score": answer.score,
            "cost": cost if name in decision["asked"] else math.nan,
            "selected": name == decision["expert"],
            "probabilities": None if probabilities is None else probabilities.tolist(),
        }
        rows.append(of_item | own)
    return rows


def _add_feedback(rows: list[dict[str, Any]], feedback: dict[str, Any]) -> None:
    for row in rows:
        row["correct"] = feedback["outcomes"].get(row["expert"])
        row["label"] = _text(feedback["label"])
        if feedback["label"] is None:  # a chat's, which need not equal a right prediction
            row["given_label"] = _text(feedback["given"]["label"])
        row["decision_correct"] = feedback["outcome"]


def _text(value: object) -> str | None:
    """JSON can hold half of a surrogate pair, which no file can."""
    return None if value is None else str(value).encode(errors="replace").decode()
