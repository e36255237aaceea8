"""What a user's columns are for, from their names."""

import re
from collections.abc import Iterable

from metasense.errors import MetasenseError

# The usual names of each role's column. The role's own name wins over the rest.
ROLES = {
    "expert": [
        *("expert", "subj_idx", "subject", "participant", "model"),
        *("subject_id", "participant_id", "model_name"),
    ],
    "confidence": ["confidence", "conf", "certainty", "confidence_rating", "confidence_score"],
    "score": ["score"],
    "correct": ["correct", "accuracy", "is_correct", "acc"],
    "stimulus": ["stimulus", "stimuli"],
    "response": ["response", "responses"],
    "label": ["label", "true_label", "ground_truth", "y_true"],
    "prediction": ["prediction", "predicted", "pred", "predicted_label", "y_pred"],
    "item": ["item", "item_id", "question_id", "sample_id", "example_id", "image_id", "id"],
    "probabilities": ["probabilities"],
    "cost": ["cost"],
}
_SEPARATORS = r"[\s_.:/-]"


def check_roles(roles: Iterable[str]) -> None:
    if unknown := set(roles) - ROLES.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(ROLES)}.")


def column_key(name: object) -> str:
    """Column names match whatever their case, spaces, dashes and underscores."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", str(name)).casefold()


def owner_of(column: str, names: Iterable[str]) -> str | None:
    """`vit` of `vit_confidence`, `confidence.vit` or `Confidence (vit)`, in a wide table."""
    if len(column) > 300:
        return None
    for name in sorted(names, key=len, reverse=True):
        word = f"{_SEPARATORS}?".join(map(re.escape, re.split(_SEPARATORS, name)))
        forms = [
            rf"{word}\s*[(\[](.+)[)\]]",
            rf"(.+?){_SEPARATORS}+{word}",
            rf"{word}{_SEPARATORS}+(.+)",
        ]
        for form in [*forms, rf"{word}(\d+)"]:
            if found := re.fullmatch(form, column.strip(), re.IGNORECASE):
                return found[1]
    return None
