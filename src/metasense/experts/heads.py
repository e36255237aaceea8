"""From features to class logits: a linear probe, zero-shot prompts, or a classifier's own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from metasense.arrays import Floats
from metasense.datasets.probe_draws import FEWEST_OF_A_CLASS
from metasense.errors import MetasenseError
from metasense.trials import cells

_FOLDS = FEWEST_OF_A_CLASS
_INVERSE_PENALTIES = [0.001, 0.01, 0.1, 1.0, 10.0]
_MOST_OUTPUTS_NAMED = 12


@dataclass(frozen=True)
class LinearProbe:
    """Logistic regression on standardised features."""

    mean: Floats
    scale: Floats
    weights: Floats  # (classes, features). Of two classes, only the second has a row.
    intercepts: Floats

    @classmethod
    def fit(cls, features: Floats, labels: Sequence[str], classes: Sequence[str]) -> Self:
        """The penalty is chosen by cross-validated log loss, on these examples alone."""
        check_probe_labels(labels, classes)
        search = GridSearchCV(
            make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000)),
            {"logisticregression__C": _INVERSE_PENALTIES},
            scoring="neg_log_loss",
            cv=StratifiedKFold(_FOLDS),
        )
        search.fit(features, [classes.index(label) for label in labels])
        scaler, regression = search.best_estimator_.named_steps.values()
        return cls(scaler.mean_, scaler.scale_, regression.coef_, regression.intercept_)

    def logits(self, features: Floats) -> Floats:
        standardised = (features - self.mean) / self.scale
        logits = standardised @ self.weights.T + self.intercepts
        if len(self.weights) == 1:
            return np.hstack([np.zeros_like(logits), logits])
        return logits


@dataclass(frozen=True)
class ZeroShotHead:
    """The scaled cosine between an image's embedding and that of each class's prompt."""

    prompt_embeddings: Floats
    logit_scale: float

    def logits(self, features: Floats) -> Floats:
        # SigLIP's bias is left out: it is the same for every class, so a softmax cancels it.
        return self.logit_scale * normalize(features) @ normalize(self.prompt_embeddings).T


@dataclass(frozen=True)
class ClassifierHead:
    """A classifier's own outputs. Those for other classes are dropped."""

    n_outputs: int
    columns: list[int]  # the output that stands for each class
    takes_probabilities: bool  # a user's function may give those in place of logits

    @classmethod
    def by_name(
        cls,
        outputs: Sequence[str | int],
        classes: Sequence[str],
        *,
        takes_probabilities: bool = False,
    ) -> Self:
        names = [cells.label(output) for output in outputs]
        for name in classes:
            count = names.count(cells.label(name))
            if count != 1:
                raise MetasenseError(
                    f"The classifier has {count} outputs named {name}, among "
                    f"{names[:_MOST_OUTPUTS_NAMED]}. Name its outputs, in order, in `classes`."
                )
        columns = [names.index(cells.label(name)) for name in classes]
        return cls(len(outputs), columns, takes_probabilities)

    def logits(self, features: Floats) -> Floats:
        """`features` holds the classifier's logits, or its probabilities."""
        if features.shape[1] != self.n_outputs:
            raise MetasenseError(
                f"The classifier has {features.shape[1]} outputs, and `classes` names "
                f"{self.n_outputs}."
            )
        are_probabilities = features.min() >= 0 and np.allclose(features.sum(axis=1), 1, atol=0.01)
        if self.takes_probabilities and are_probabilities:
            features = np.log(features.clip(min=np.finfo(np.float32).tiny))
        return features[:, self.columns]


def class_prompts(template: str, classes: Sequence[str]) -> list[str]:
    """Each class's name, with spaces for its underscores, stands for the `{}` in `template`."""
    return [template.replace("{}", name.replace("_", " ")) for name in classes]


def check_probe_labels(labels: Sequence[str], classes: Sequence[str]) -> None:
    """Cross-validation needs an example of each class in each fold."""
    counts = Counter(labels)
    rarest = min(classes, key=lambda name: counts[name])
    if counts[rarest] < _FOLDS:
        raise MetasenseError(
            f"an expert that learns needs {_FOLDS} examples of each class, and has "
            f"{counts[rarest]} of {rarest}. Raise `probe`."
        )
