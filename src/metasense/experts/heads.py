"""From embeddings to class logits: a linear probe, or zero-shot prompts."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from metasense.errors import MetasenseError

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
