"""The arbiter's stored form: versioned JSON, with everything under a name.

`arguments` are the constructor's. `learned` has the states of the `engine`, the `policy` and the
`abstention` rule, and the `pending` items. `sha256` guards what must not be edited.

Format 3 packs the pending items' probabilities, and adds `retired` and `numbers_given`.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from metasense.errors import MetasenseError, first_line
from metasense.selection import stored_format1
from metasense.selection.abstention import Abstention
from metasense.selection.answers import CheckedAnswer, Key
from metasense.selection.bindings import fill_record, record_by_name
from metasense.selection.learner import Learner
from metasense.selection.packing import packed, unpacked
from metasense.selection.pending import PendingItem
from metasense.selection.policies import POLICIES, policy_class
from metasense.selection.policy import Item, Policy

FORMAT_VERSION = 3
_KIND = "metasense.arbiter"
_NUMBER_TYPES = {int, float, type(None)}


def state_of(learner: Learner) -> dict[str, Any]:
    """A copy of its state, as it will be after loading."""
    state = learner.state()
    if not isinstance(state, dict):
        raise MetasenseError(f"The state of {learner.name} must be a dict, not {state!r}.")
    try:
        return json.loads(json.dumps(state, allow_nan=False, default=_from_numpy))
    except (TypeError, ValueError) as error:
        raise MetasenseError(
            f"The state of {learner.name} cannot be saved as JSON: {first_line(error)}."
        ) from error


def to_json(
    arguments: Mapping[str, Any], states: Mapping[str, Any], pending: Mapping[Key, PendingItem]
) -> str:
    """The whole document, on one line."""
    entries = [pending_entry(key, *waiting) for key, waiting in pending.items()]
    learned = {**states, "pending": entries}
    document = {
        "kind": _KIND,
        "format": FORMAT_VERSION,
        "arguments": arguments,
        "sha256": _checksum(arguments, learned),
        "learned": learned,
    }
    return json.dumps(document, allow_nan=False) + "\n"


def from_json(text: str | bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The `arguments` and what was `learned`, in today's format. Call it in `blaming_file`."""
    document = json.loads(text)
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise MetasenseError("it is not a saved arbiter")
    version = int(document["format"])
    if version > FORMAT_VERSION:
        raise MetasenseError(f"it has arbiter format {version}, so upgrade metasense")
    arguments, learned = document["arguments"], document["learned"]
    checksum = stored_format1.checksum if version == 1 else _checksum
    if document["sha256"] != checksum(arguments, learned):
        raise MetasenseError("its experts, classes or learned values were changed or damaged")
    if version == 1:
        learned = stored_format1.migrated(arguments, learned)
    return arguments, learned


def saved_policy(name: str, given: type[Policy] | None) -> type[Policy]:
    """A name in a file is only ever looked up among the built-in policies."""
    if given is None:
        if name not in POLICIES:
            raise MetasenseError(
                f"its policy {name!r} is not built in, so give its class as policy"
            )
        return POLICIES[name]
    policy = policy_class(given)
    if policy.name != name:
        raise MetasenseError(f"its policy is {name!r}, not {policy.name!r}")
    return policy


def check_saved_abstention(name: str | None, given: Abstention | None) -> None:
    """`name` is that of the user's own rule, if the file has one."""
    if given is None and name is not None:
        raise MetasenseError(f"its rule {name!r} is not built in, so give one as abstention")
    if given is not None and getattr(given, "name", None) != name:
        raise MetasenseError(
            f"it abstains by {name or 'abstain_below or max_error'}, not by the rule given"
        )


def pending_item(entry: Mapping[str, Any], item: Item) -> PendingItem:
    """Fill a new item from its entry in `pending`."""
    record = entry["record"]
    fill_record(item.record, record | {"log_probabilities": unpacked(record["log_probabilities"])})
    item.input = entry["input"]
    item.cost = entry["cost"]
    item.asked = list(entry["asked"])
    # In the order of asking, whatever a tool did to the order of the keys.
    for expert in item.asked:
        if (answer := entry["answers"].get(expert)) is not None:
            item.answers[expert] = stored_answer(answer)
    return item, entry["abstained"]


def stored_answer(entry: Mapping[str, Any]) -> CheckedAnswer:
    """The reverse of `answer_entry`."""
    answer = CheckedAnswer(**entry)
    if answer.probabilities is None:
        return answer
    return answer._replace(probabilities=unpacked(entry["probabilities"]))


@contextmanager
def blaming_file(title: str) -> Iterator[None]:
    """What goes wrong while an arbiter is read and rebuilt is the fault of what `title` names."""
    try:
        yield
    except json.JSONDecodeError as error:
        raise MetasenseError(f"{title} is not whole JSON: {error}.") from error
    except KeyError as error:
        raise MetasenseError(f"{title} cannot be loaded: it lacks {error}.") from error
    except (
        AttributeError,
        IndexError,
        MetasenseError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        raise MetasenseError(f"{title} cannot be loaded: {first_line(error)}.") from error


def pending_entry(key: Key, item: Item, abstained: bool) -> dict[str, Any]:
    """A decided item for JSON, with all that it takes to learn from it later."""
    logs = packed(np.frombuffer(item.record.log_probabilities))
    return {
        "item": key,
        "input": item.input,
        "asked": item.asked,
        "answers": {expert: answer_entry(answer) for expert, answer in item.answers.items()},
        "cost": item.cost,
        "abstained": abstained,
        "record": record_by_name(item.record) | {"log_probabilities": logs},
    }


def answer_entry(answer: CheckedAnswer) -> dict[str, Any]:
    """An answer for JSON, without what it lacks."""
    entry = answer._asdict()
    if answer.probabilities is not None:
        entry["probabilities"] = packed(answer.probabilities)
    return {name: value for name, value in entry.items() if value is not None}


def _from_numpy(value: object) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"it holds a {type(value).__name__}")
    return value.tolist()


def _checksum(arguments: Mapping[str, Any], learned: Any) -> str:
    guarded = [list(arguments["experts"]), list(arguments["classes"]), learned]
    return hashlib.sha256(json.dumps(_canonical(guarded), sort_keys=True).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    """Tools such as jq write 1.0 as 1 and -0.0 as 0, and neither changes this form."""
    if isinstance(value, dict):
        return {name: _canonical(inner) for name, inner in value.items()}
    if isinstance(value, list):
        if set(map(type, value)) <= _NUMBER_TYPES:
            # Hashing the bytes is many times quicker than writing the numbers out.
            return hashlib.sha256(np.array(value, dtype="<f8") + 0.0).hexdigest()
        return [_canonical(inner) for inner in value]
    return value + 0.0 if type(value) in (int, float) else value
