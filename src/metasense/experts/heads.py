"""From embeddings to class logits: a linear probe, zero-shot prompts, or a classifier's own."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from metasense.errors import MetasenseError
from metasense.trials import cells

Matrix = NDArray[np.float64]
_FOLDS = 3
_INVERSE_PENALTIES = [0.001, 0.01, 0.1, 1.0, 10.0]


def check_probe_labels(labels: list[str], classes: list[str]) -> None:
    counts = Counter(labels)
    rarest = min(classes, key=lambda name: counts[name])
    if counts[rarest] < _FOLDS:
        raise MetasenseError(
            f"a linear probe needs {_FOLDS} images of each class, and has {counts[rarest]} of "
            f"{rarest}. Raise `probe`."
        )


def probe_logits(train: Matrix, labels: list[str], classes: list[str], test: Matrix) -> Matrix:
    """Logistic regression, its penalty chosen by cross-validated log loss on `train` alone."""
    check_probe_labels(labels, classes)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
        {"logisticregression__C": _INVERSE_PENALTIES},
        scoring="neg_log_loss",
        cv=StratifiedKFold(_FOLDS),
    )
    logits = search.fit(train, [classes.index(label) for label in labels]).decision_function(test)
    return logits if logits.ndim == 2 else np.column_stack([np.zeros_like(logits), logits])


def zero_shot_logits(images: Matrix, texts: Matrix, logit_scale: float) -> Matrix:
    """SigLIP's bias is left out: it is the same for every class, so a softmax cancels it."""
    return logit_scale * normalize(images) @ normalize(texts).T


def output_places(outputs: Sequence[str | int], classes: list[str]) -> list[int]:
    """Which of a classifier's outputs stands for each class."""
    named = [cells.label(name) for name in outputs]
    for name in classes:
        if (count := named.count(cells.label(name))) != 1:
            raise MetasenseError(
                f"The classifier has {count} outputs named {name}, among {named[:12]}. Name its "
                "outputs, in order, in `classes`."
            )
    return [named.index(cells.label(name)) for name in classes]


def classifier_logits(found: Matrix, outputs: Sequence[str | int], classes: list[str]) -> Matrix:
    """`found` holds logits, or probabilities. Outputs for other classes are dropped."""
    if found.shape[1] != len(outputs):
        raise MetasenseError(
            f"The classifier has {found.shape[1]} outputs, and `classes` names {len(outputs)}."
        )
    if found.min() >= 0 and np.allclose(found.sum(axis=1), 1, atol=0.01):
        found = np.log(found.clip(min=np.finfo(np.float32).tiny))
    return found[:, output_places(outputs, classes)]
