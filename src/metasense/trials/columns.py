"""Find the column of a table that has each role."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from metasense.errors import MetasenseError
from metasense.trials.formats.header import Header
from metasense.trials.raw import RawTable
from metasense.trials.roles import (
    OTHER_NAMES,
    OUTCOME_ROLES,
    PLAIN_NAMES,
    ROLES,
    column_key,
    has_outcome,
)

# The true class, named as `correct`, would give numbers that look right and are not.
NAMING_ADVICE = (
    "Name the columns with --column ROLE=NAME. For the true class and the probability of class 1, "
    "add --column label=NAME --column confidence=NAME --scale positive-class. For the true class, "
    "the answer and how sure that was, name label, prediction and confidence. Name a column as "
    "correct only if it says whether the answer was right, and never if it is the true class. "
    "For a judge's mark from 0 to 1, add --column quality=NAME."
)


def trials_header(chosen: Mapping[str, str]) -> Header:
    """A header has a confidence, an outcome, an answer, or a column that the user names."""
    telling = [name for role in ("confidence", *OUTCOME_ROLES) for name in ROLES[role]]
    first = chosen.get("confidence", "confidence")
    return Header(
        names=[first, *chosen.values(), *telling, "grade", "quality", "nR_S1", "custom_id"],
        hint=f" {NAMING_ADVICE}",
        other_names=[name for names in ROLES.values() for name in names],
    )


def find_roles(
    table: RawTable, chosen: Mapping[str, str], not_roles: Sequence[str]
) -> dict[str, str]:
    """The user's choices come first, then plain names, then the other usual ones.

    `not_roles` are columns that the user filters or groups by, which settles a tie.
    """
    roles = {role: table.column(name) for role, name in chosen.items()}
    free = set(map(column_key, table.frame)) - set(map(column_key, roles.values()))
    # `prob_A` is the probability of choice A, and no way to spell `proba`.
    if any(re.fullmatch(r"(?i)prob[\s_-]a", column) for column in table.frame):
        free.discard("proba")
    grouping = set(map(column_key, not_roles))
    for role, names in PLAIN_NAMES.items():
        found = [name for name in names if column_key(name) in free]
        if found and role not in roles and not (role == "score" and "confidence" in chosen):
            roles[role] = _one_of(table, role, found, grouping)

    # Beside a confidence and an outcome, a column such as `target` may well mean something else.
    has_plain_confidence = "confidence" in roles
    is_complete = has_plain_confidence and has_outcome(roles)
    for role, names in OTHER_NAMES.items():
        if role in roles or (is_complete and role in (*OUTCOME_ROLES, "probabilities")):
            continue
        if column := first_column(table.frame, [n for n in names if column_key(n) in free]):
            roles[role] = column
    # All the classes' probabilities say more than, say, their entropy.
    if "probabilities" in roles and not has_plain_confidence:
        roles.pop("confidence", None)
    if "quality" in free and "quality" not in roles and not has_outcome(roles):
        roles["quality"] = table.column("quality")
    if not roles.keys() & {"confidence", "probabilities", "score", "quality", *OUTCOME_ROLES}:
        raise MetasenseError(
            f"{table.title} has no confidence column among {', '.join(table.frame.columns[:30])}, "
            f"and no outcome. {NAMING_ADVICE}"
        )
    return roles


def first_column(frame: pd.DataFrame, names: Sequence[str]) -> str | None:
    """The column with the first of these names. One whose name is repeated does not count."""
    single = frame.columns.drop_duplicates(keep=False)
    by_key = {column_key(column): column for column in reversed(single)}
    return next((by_key[key] for key in map(column_key, names) if key in by_key), None)


def likely_columns(frame: pd.DataFrame, chosen: Mapping[str, str]) -> dict[str, str]:
    """The column in each role, for telling a layout. Unlike `find_roles`, it never fails."""
    taken = set(map(column_key, chosen.values()))
    found = {}
    for role, names in ROLES.items():
        usual = [name for name in names if column_key(name) not in taken]
        if column := first_column(frame, [chosen[role]] if role in chosen else usual):
            found[role] = column
    return found


def is_plain_table(frame: pd.DataFrame, chosen: Mapping[str, str]) -> bool:
    """Whether it has a plainly named confidence and an outcome, so that no more is looked for."""
    names = [chosen["confidence"]] if "confidence" in chosen else PLAIN_NAMES["confidence"]
    return bool(first_column(frame, names)) and has_outcome(likely_columns(frame, chosen))


def _one_of(table: RawTable, role: str, found: list[str], grouping: set[str]) -> str:
    if len(found) == 1 or found[0] == role or role == "item":
        return table.column(found[0])
    remaining = [name for name in found if column_key(name) not in grouping]
    if len(remaining) == 1:
        return table.column(remaining[0])
    options = [table.column(name) for name in found]
    raise MetasenseError(
        f"{table.title}: {' or '.join(options)} could be the {role}. "
        f"Choose one, as in --column {role}={options[-1]}."
    )
