"""From what a user gives to the answers that are replayed."""

from collections.abc import Mapping, Sequence
from typing import Any

from metasense import user_code
from metasense.selection.answers import expert_names
from metasense.selection.policies import PolicyLike, is_reference, policy_class
from metasense.trials.matrix import AnswerMatrix
from metasense.trials.reading import Source, read_trials


def read_matrix(
    source: Source,
    experts: Sequence[str] | None,
    costs: Mapping[str, float] | None,
    **reading: Any,
) -> AnswerMatrix:
    """These experts' answers, or everyone's. `costs` replace the file's own.

    `reading` holds the keywords of `read_trials`.
    """
    wanted = None if experts is None else expert_names(experts)
    trials = read_trials(source, **reading)
    # An arbiter's log has the column, though its experts may state none.
    if "confidence" in trials.roles and "selected" not in trials.frame:
        trials.require("confidence")
    if not trials.has_quality:
        trials.require("outcome")
    matrix = trials.matrix(wanted)
    return matrix if costs is None else matrix.with_costs(costs)


def load_policy(text: str) -> PolicyLike:
    """The class that a flag or a param refers to, which runs its file. A name is given back.

    Only what the user typed comes here: never a name from a saved arbiter or a table.
    """
    return policy_class(user_code.load(text)) if is_reference(text) else text
