"""Grade a decision's answers by the feedback on it, and write that in the journal, once."""

import math
from collections.abc import Mapping
from typing import Any

from metasense.errors import MetasenseError
from metasense.gateway.bodies import FeedbackRequest, as_class
from metasense.gateway.chat_answers import held_to_label
from metasense.gateway.refusal import Refusal, blaming_request
from metasense.gateway.state import State
from metasense.selection.answers import Key
from metasense.selection.grading import outcomes_of
from metasense.selection.policy import Item
from metasense.selection.replica import Replica
from metasense.selection.stored import stored_answer


def record_feedback(state: State, request: FeedbackRequest) -> dict[str, Any]:
    """The response: the item, and whether this feedback had come before."""
    key, label = request.item, as_class(request.label, state.arbiter.classes)
    given = {"correct": request.correct, "label": label}
    events = state.journal.of_item(key)
    if earlier := events.get("feedback"):
        if earlier.body["given"] != given:
            raise Refusal(
                409, "other_feedback", f"Item {key!r} has had other feedback. The first one counts."
            )
        return {"item": key, "duplicate": True}
    body = {"item": key, "given": given}
    with blaming_request():
        if decision := events.get("decision"):
            body |= _graded(state.arbiter, decision.body, request.correct, label)
        elif is_older := state.arbiter.is_pending(key):
            state.arbiter.check_feedback(key, **given)
    if not (decision or is_older):
        raise Refusal(404, "unknown_item", f"Item {key!r} has not been decided.")
    state.record("feedback", body, key, decision)
    return {"item": key, "duplicate": False}


def _graded(
    arbiter: Replica, decided: dict[str, Any], correct: Any, label: Key | None
) -> dict[str, Any]:
    """Each expert's known outcome, the decision's, and the label as the policy should see it."""
    answers = {name: stored_answer(entry) for name, entry in decided["answers"].items()}
    names = tuple(answers | decided.get("replies", {}))
    if isinstance(correct, Mapping):
        arbiter.check_names({n: v for n, v in correct.items() if n not in names}, "correct")
    outcomes: dict[str, float] = {}
    if "replies" in decided and label is not None:
        outcomes, label = _graded_replies(decided, str(label)), None
        if decided["decision"]["expert"] not in outcomes and correct is None:
            raise MetasenseError("The reply has no plain answer to hold a label to. Give correct.")
    item = Item(names, None, [], answers, None, record=None, address=0)
    in_order, outcome = outcomes_of(item, correct, label, arbiter.classes)
    outcomes |= {name: v for name, v in zip(names, in_order, strict=True) if not math.isnan(v)}

    expert, prediction = decided["decision"]["expert"], decided["decision"]["prediction"]
    if expert is None:
        if label is not None:
            outcome = float(label == prediction)
    elif math.isnan(outcome):
        outcome = outcomes.get(expert, math.nan)
    else:
        outcomes[expert] = outcome
    return {
        "outcomes": outcomes,
        "outcome": None if math.isnan(outcome) else outcome,
        "label": label,
    }


def _graded_replies(decided: dict[str, Any], label: str) -> dict[str, float]:
    """Those that a label can grade."""
    outcomes = {}
    for name, notes in decided["replies"].items():
        prediction = decided["answers"].get(name, {}).get("prediction")
        is_right = held_to_label(notes, prediction, label, decided.get("input", ""))
        if is_right is not None:
            outcomes[name] = float(is_right)
    return outcomes
