"""Turn a table with columns for each expert into one with a row for each answer."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials.columns import likely_columns
from metasense.trials.notes import Note, warning
from metasense.trials.raw import RawTable
from metasense.trials.roles import (
    OTHER_NAMES,
    PLAIN_NAMES,
    ROLES,
    column_key,
    has_outcome,
    owner_of,
)

_Names = Mapping[str, list[str]]  # of each role
_Owned = dict[str, dict[str, str]]  # each owner's column in each role
_SPREAD = [role for role in ROLES if role not in ("expert", "item", "input", "count")]
_OUTCOMES = {"correct", "prediction", "response"}
_UNIT = re.compile(r"(.*\S)\s*[(\[](.+)[)\]]")
_TRIAL = re.compile(r"(?i)(t|q|trial|item)?[\s_]?\d+")


def split_wide(table: RawTable, chosen: Mapping[str, str]) -> list[RawTable]:
    """A table for each expert, with the shared columns too. There are none unless it is wide.

    A chosen name stands for the part of the columns' names that all the experts share.
    """
    names = PLAIN_NAMES | {role: [name] for role, name in chosen.items()}
    if _plain_columns(table.frame, names).get("confidence"):
        return []
    owned = _owned_columns(table, names)
    if not any("confidence" in own and _OUTCOMES & own.keys() for own in owned.values()):
        return []
    return _split(table, names, owned, "confidence")


def split_wide_by_other_names(table: RawTable, chosen: Mapping[str, str]) -> list[RawTable]:
    """The same for columns such as `vit_prob` and `vit_pred_label`, or for outcomes alone."""
    roles = likely_columns(table.frame, chosen)
    if "confidence" in roles or "probabilities" in roles:
        return []
    names = ROLES | {role: [name] for role, name in chosen.items()}
    candidates = [PLAIN_NAMES["confidence"], *([name] for name in OTHER_NAMES["confidence"])]
    for confidence in [[chosen["confidence"]]] if "confidence" in chosen else candidates:
        if sum(bool(owner_of(column, confidence)) for column in table.frame) < 2:
            continue
        names["confidence"] = confidence
        owned = _owned_columns(table, names)
        experts = [own for own in owned.values() if "confidence" in own]
        if len(experts) > 1 and (
            "label" in roles or all(_OUTCOMES & own.keys() for own in experts)
        ):
            return _split(table, names, owned, "confidence")
    if "confidence" in chosen or has_outcome(roles):
        return []
    owned = _owned_columns(table, names)
    for role in ("correct", "prediction") if "label" in roles else ("correct",):
        if sum(role in own for own in owned.values()) > 1:
            return _split(table, names, owned, role)
    if "quality" in map(column_key, table.frame):
        return []
    return _split_marks(table, names, chosen) or _split_confidences(table, chosen)


def _split_confidences(table: RawTable, chosen: Mapping[str, str]) -> list[RawTable]:
    """Traffic that has no labels yet may have nothing but `a_confidence` and `b_confidence`."""
    names = PLAIN_NAMES | {role: [name] for role, name in chosen.items()}
    owned = _owned_columns(table, names)
    if sum("confidence" in own for own in owned.values()) < 2:
        return []
    return _split(table, names, owned, "confidence")


def _split_marks(table: RawTable, names: _Names, chosen: Mapping[str, str]) -> list[RawTable]:
    """Columns such as `big_quality` count only in a table with no other outcome."""
    mark = chosen.get("quality", "quality")
    others = {
        role: [name for name in usual if column_key(name) != column_key(mark)]
        for role, usual in names.items()
    }
    names = others | {"quality": [mark]}
    owned = _owned_columns(table, names)
    if sum("quality" in own for own in owned.values()) < 2:
        return []
    return _split(table, names, owned, "quality")


def without_units(table: RawTable, chosen: Mapping[str, str]) -> RawTable:
    """`Correct (0/1)` is the column `Correct`, and under `Confidence (%)`, 87 is 87%."""
    frame = table.frame
    taken = {column_key(name) for name in (*frame.columns, *chosen.values())}
    usual = {column_key(name) for names in ROLES.values() for name in names} - taken
    for column in frame.columns.drop_duplicates(keep=False):
        found = _UNIT.fullmatch(column[:100])
        if not found or column_key(found[1]) not in usual or column in chosen.values():
            continue
        if found[2].strip() == "%":
            text = frame[column].astype(str).str.strip()
            frame = frame.assign(**{column: text.str.replace(r"(\d)$", r"\1%", regex=True)})
        frame = frame.rename(columns={column: found[1]})
    return replace(table, frame=frame)


def _role_by_key(names: _Names) -> dict[str, str]:
    return {column_key(name): role for role in names for name in names[role]}


def _plain_columns(frame: pd.DataFrame, names: _Names) -> dict[str, str]:
    """The column in each role that belongs to no one expert."""
    roles = _role_by_key(names)
    return {roles[column_key(column)]: column for column in frame if column_key(column) in roles}


def _owned_columns(table: RawTable, names: _Names) -> _Owned:
    plain = _role_by_key(names)
    owned: _Owned = defaultdict(dict)
    spelling: dict[str, str] = {}
    clashes = {}
    for column in table.frame:
        found = [(owner, role) for role in _SPREAD if (owner := owner_of(column, names[role]))]
        if not found or column_key(column) in plain:
            continue
        owner, role = min(found, key=lambda pair: len(pair[0]))
        owner = spelling.setdefault(owner.casefold(), owner)
        if role in owned[owner]:
            clashes[owner] = f"{owned[owner][role]} or {column} could be the {role} of {owner}"
        owned[owner][role] = column
    for owner, clash in clashes.items():
        if "confidence" in owned[owner]:
            raise MetasenseError(f"{table.title}: {clash}.")
    return owned


def _split(table: RawTable, names: _Names, owned: _Owned, needed: str) -> list[RawTable]:
    """The experts are the owners of a column in the role `needed`."""
    frame, title, plain = table.frame, table.title, _role_by_key(names)
    experts = {owner: own for owner, own in owned.items() if needed in own}
    notes = [
        warning(f"{title} has no confidence column beside {own['correct']}, which is not used.")
        for owner, own in owned.items()
        if owner not in experts and "correct" in own
    ]
    roles = {role for own in experts.values() for role in own}
    replaced = [column for column in frame if plain.get(column_key(column)) in roles]
    if len(experts) == 1:  # so it is a unit or a prefix
        ((owner, own),) = experts.items()
        if owner == "%":
            return []
        bare = {column: names[role][0] for role, column in own.items()}
        frame = frame.drop(columns=replaced).rename(columns=bare)
        return [replace(table, frame=frame, notes=(*table.notes, *notes))]
    for owner, own in experts.items():
        if lacking := roles - own.keys():
            raise MetasenseError(
                f"{title} has {next(iter(own.values()))}, but no {min(lacking)} column for {owner}."
            )
    present = _plain_columns(frame, names)
    spread_over = _spread_over(title, experts, present)
    notes.append(Note(f"{title} is wide, with columns for each of {len(experts)} {spread_over}s."))
    used = [column for own in experts.values() for column in own.values()]
    replaced += [column for column in frame if column_key(column) == spread_over]
    shared = frame.drop(columns=used + replaced)
    if spread_over == "expert" and "item" not in present:
        shared = shared.assign(item=frame.index)
    parts = []
    for owner, own in experts.items():
        columns = {names[role][0]: frame[column] for role, column in own.items()}
        part = shared.assign(**{spread_over: owner}, **columns)
        parts.append(replace(table, frame=part, notes=(*table.notes, *notes)))
    return parts


def _spread_over(title: str, experts: _Owned, present: Mapping[str, str]) -> str:
    """Experiments are often saved the other way round: a row a subject, and columns for trials."""
    who = present.get("expert")
    if who and "item" not in present and all(map(_TRIAL.fullmatch, experts)):
        return "item"
    # Beside an item column, a subject is a topic.
    if who and not (column_key(who) == "subject" and "item" in present):
        first = next(iter(experts.values()))
        flags = " ".join(f"--column {role}={column}" for role, column in first.items())
        raise MetasenseError(
            f"{title} has both the column {who} and columns for each of {', '.join(experts)}. "
            f"Rename {who}, or pick one set, as in {flags}."
        )
    return "expert"
