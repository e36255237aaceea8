"""Make a decision, and write it in the journal. The writer's thread runs these."""

import hashlib
import json
import math
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from metasense.gateway.bodies import ChooseRequest
from metasense.gateway.refusal import Refusal, blaming_request
from metasense.gateway.state import State
from metasense.selection.answers import Key, checked_answer
from metasense.selection.dispatch import OpenItem
from metasense.selection.input_features import checked_input
from metasense.selection.replica import Replica
from metasense.selection.stored import answer_entry


def choose(
    state: State, request: ChooseRequest, *, stores_prompts: bool
) -> tuple[dict[str, Any] | None, bool]:
    """The decision's fields, or None if no expert asked had an answer, and whether it is new."""
    arbiter = state.arbiter
    answers = request.given_answers(arbiter.classes)
    with blaming_request():
        arbiter.check_names(answers, "answers")
        entries, input = answer_entries(arbiter, answers), checked_input(request.input)
    if not entries:
        return None, False
    digest = hashlib.sha256(json.dumps([entries, input], sort_keys=True).encode()).hexdigest()
    key = request.item
    if key is None:
        key = _new_key(state)
    elif not is_free(state, key):
        # A client that never got its response sends the request again.
        earlier = state.journal.of_item(key).get("decision")
        if earlier and earlier.body.get("request") == digest:
            return earlier.body["decision"], False
        raise taken(key)
    with arbiter.opened(answers, input) as opened:
        with blaming_request():
            arbiter.ask(opened)
        body: dict[str, Any] = {"answers": entries, "request": digest}
        if stores_prompts and isinstance(request.input, str):
            body["input"] = request.input
        decision, entry = arbiter.decide(key, opened, keeps_text=stores_prompts)
    if decision is None:
        state.record("unanswered", {"entry": entry})
        return None, False
    fields = asdict(decision)
    state.record("decision", body | {"decision": fields, "entry": entry}, key)
    return fields, True


def decide_chat(
    state: State,
    key: Key,
    opened: OpenItem,
    body: dict[str, Any],
    *,
    arbiter_at: int,
    last_resort: str | None,
    is_capped: bool,
) -> dict[str, Any] | None:
    """The decision on a chat whose endpoints have been asked, or None if there is none.

    Args:
        state: The writer's.
        key: The item.
        opened: With the answers.
        body: What else to record. What the calls cost is recorded even without a decision.
        arbiter_at: Which arbiter did the asking.
        last_resort: Whose reply to give if none has an answer that the policy can choose.
        is_capped: Whether the daily cap stopped a call.
    """
    # While the endpoints were asked, the item may have been taken, or the arbiter replaced.
    is_outdated = state.totals.arbiter_at != arbiter_at or not is_free(state, key)
    # The arbiter does not count a chat without a reply, or an outage would pass for savings.
    if is_outdated or last_resort is None:
        calls = {"asked": opened.asked, "failed": tuple(opened.errors), "is_capped": is_capped}
        state.record("unanswered", calls | {"dollars": body["dollars"]})
        return None
    decision, entry = state.arbiter.decide(key, opened, keeps_text="input" in body)
    fields = asdict(decision) if decision else _without_an_answer(key, opened, last_resort)
    state.record("decision", body | {"decision": fields, "entry": entry}, key)
    return fields


def answer_entries(arbiter: Replica, answers: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Of all that answered. The policy may not ask them all, and the monitor can use the rest."""
    setup, entries = arbiter.policy.setup, {}
    for name, given in answers.items():
        usual_cost = None if setup.costs is None else setup.costs[name]
        answer = checked_answer(name, given, setup.classes, setup.ratings, usual_cost)
        if answer.confidence is None or not math.isnan(answer.confidence):
            entries[name] = answer_entry(answer)
    return entries


def is_free(state: State, key: Key) -> bool:
    """Whether no item has ever had this name."""
    return not (state.journal.of_item(key) or state.arbiter.is_pending(key))


def taken(key: Key) -> Refusal:
    return Refusal(409, "item_taken", f"Item {key!r} has been decided. Give each its own name.")


def _new_key(state: State) -> Key:
    number = state.arbiter.automatic_key()
    return number if is_free(state, number) else uuid.uuid4().hex


def _without_an_answer(key: Key, opened: OpenItem, expert: str | None) -> dict[str, Any]:
    """Nothing can be said for such a reply, so it is given as an abstention."""
    return {
        "item": key,
        "expert": expert,
        "prediction": None,
        "p_correct": None,
        "abstained": True,
        "asked": opened.asked,
        "cost": opened.item.cost,
        "failed": tuple(opened.errors),
    }
