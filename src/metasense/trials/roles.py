"""What a user's columns are for, from their names."""

import re
from collections.abc import Iterable
from functools import lru_cache

from metasense.errors import MetasenseError

# The plain names of each role's column. The role's own name wins over the rest, and two others
# in one table are ambiguous.
PLAIN_NAMES = {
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
    "input": [],
    "count": [],
    "quality": [],  # a column of that name is the outcome only in a file with no other
}
# These count only where a role has no column with a plain name. The first that is there wins.
OTHER_NAMES = {
    "expert": [
        *("subj", "sub", "subj_id", "sub_id", "subject_nr", "observer", "model_id"),
        *("model.name", "model.id", "expert.name", "expert.id", "subject.id", "participant.id"),
    ],
    "confidence": [
        *("p_correct", "prob_correct", "max_prob", "max_proba", "max_probability", "max_softmax"),
        *("top_prob", "top1_prob", "y_prob", "y_proba", "y_pred_prob", "y_pred_proba", "y_score"),
        *("pred_prob", "pred_proba", "predicted_prob", "predicted_probability", "prob", "proba"),
        *("probability", "logprob", "log_probability", "mean_logprob", "avg_logprob"),
        *("conf_rating", "rating", "uncertainty", "entropy"),
    ],
    "correct": ["correctness", "was_correct", "exact_match", "corr"],
    "stimulus": ["stim", "stim_id"],
    "response": ["resp"],
    "label": [
        *("labels", "label_ids", "true_class", "gold_label", "gold", "target", "targets"),
        *("actual", "actual_label", "actual_class", "corr_ans", "truth", "correct_answer"),
        *("gold_answer", "answer", "y_test", "y"),
    ],
    "prediction": [
        *("pred_label", "predictions", "preds", "pred_class", "predicted_class", "y_hat"),
        *("predicted_answer", "model_answer"),
    ],
    "item": ["doc_id", "qid", "custom_id", "instance_id", "problem_id"],
    "probabilities": ["pred_probs", "probs", "class_probabilities", "y_probs", "softmax"],
    "input": ["input", "prompt", "question", "text"],
}
ROLES = {role: [*names, *OTHER_NAMES.get(role, [])] for role, names in PLAIN_NAMES.items()}
# Any one of these sets of roles says which answers were right.
_OUTCOME_SOURCES = ({"correct"}, {"stimulus", "response"}, {"label", "prediction"})
OUTCOME_ROLES = ("correct", "stimulus", "response", "label", "prediction")
_LONGEST_NAME = 300
_SEPARATORS = r"[\s_.:/-]"


def check_roles(roles: Iterable[str]) -> None:
    if unknown := set(roles) - ROLES.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(ROLES)}.")


def has_outcome(roles: Iterable[str]) -> bool:
    present = set(roles)
    return any(needed <= present for needed in _OUTCOME_SOURCES)


def column_key(name: object) -> str:
    """Column names match whatever their case, spaces, dashes and underscores."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", str(name)).casefold()


def owner_of(column: str, names: Iterable[str]) -> str | None:
    """`vit` of `vit_confidence`, `confidence.vit` or `Confidence (vit)`, in a wide table."""
    if len(column) > _LONGEST_NAME:
        return None
    for form in _forms_with_an_owner(tuple(names)):
        if found := form.fullmatch(column.strip()):
            return found[1]
    return None


@lru_cache(maxsize=64)
def _forms_with_an_owner(names: tuple[str, ...]) -> list[re.Pattern[str]]:
    forms = []
    for name in sorted(names, key=len, reverse=True):
        word = f"{_SEPARATORS}?".join(map(re.escape, re.split(_SEPARATORS, name)))
        forms += [
            rf"{word}\s*[(\[](.+)[)\]]",
            rf"(.+?){_SEPARATORS}+{word}",
            rf"{word}{_SEPARATORS}+(.+)",
            rf"{word}(\d+)",
        ]
    return [re.compile(form, re.IGNORECASE) for form in forms]


def role_of(column: object) -> str | None:
    """The role that has this among its usual names."""
    return _ROLE_BY_KEY.get(column_key(column))


_ROLE_BY_KEY = {column_key(name): role for role, names in ROLES.items() for name in names}
