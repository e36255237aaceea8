"""scikit-learn classifiers on rows and texts: fitted here, or loaded from a .skops file."""

import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import all_estimators

from metasense import user_code
from metasense.errors import MetasenseError, first_line
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.heads import ClassifierHead
from metasense.experts.settings import ExpertSettings
from metasense.experts.sklearn_features import with_preprocessing
from metasense.experts.skops_files import load_skops, save_skops
from metasense.files import write_json

FORMAT_VERSION = 1
_CARD, _ESTIMATOR = "sklearn_expert.json", "estimator.skops"
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav")
_LEAST_PROBABILITY = 1e-12  # a tree's zeros have no logarithm


def locate(settings: ExpertSettings) -> Path | None:
    model = settings.model
    if model.endswith(_PICKLES):
        raise MetasenseError(
            f"{model} is a pickle, which can run code. Save the estimator with "
            "skops.io.dump(estimator, 'models/NAME.skops'), and name that file."
        )
    if settings.is_user_code:
        return user_code.locate(model)
    if not model.endswith(".skops"):
        _classifier_named(model)
        return None
    if not Path(model).is_file():
        raise MetasenseError(f"There is no file {model}.")
    return Path(model)


def load(settings: ExpertSettings) -> Expert:
    locate(settings)
    return _SklearnExpert(settings)


class _SklearnExpert(Expert):
    """Its items hold texts, or rows as dicts."""

    def __init__(self, settings: ExpertSettings) -> None:
        self._settings = settings
        self._is_given_fitted = settings.model.endswith(".skops")
        self._estimator = self._from_file() if self._is_given_fitted else _unfitted(settings)
        self._classes: list[str] = []
        self._numeric: list[str] = []

    def fit(
        self, examples: Sequence[ExpertItem], labels: Sequence[str], classes: Sequence[str]
    ) -> None:
        self._classes = list(classes)
        if self._is_given_fitted:
            self._head()
            return
        if unseen := set(classes) - set(labels):
            raise MetasenseError(
                f"{self._settings.model} has no example of {min(unseen)} to learn from. "
                "Raise `probe`."
            )
        inputs = self._inputs(examples)
        if isinstance(inputs, pd.DataFrame):
            self._numeric = list(inputs.select_dtypes("number"))
        self._estimator = with_preprocessing(_unfitted(self._settings), inputs)
        with self._blaming("could not be fitted"):
            # Numbers, since some libraries' classifiers take no other labels.
            self._estimator.fit(inputs, [self._classes.index(label) for label in labels])

    def answer(self, items: Sequence[ExpertItem]) -> list[ExpertAnswer]:
        if not self._classes:
            raise MetasenseError("Fit or load the expert before it answers.")
        inputs = self._inputs(items)
        if self._is_given_fitted and isinstance(inputs, pd.DataFrame):
            inputs = self._as_it_was_fitted(inputs)
        elif self._numeric:
            inputs = inputs.astype(dict.fromkeys(self._numeric, float))
        with self._blaming("could not answer"):
            probabilities = self._estimator.predict_proba(inputs)
        if self._is_given_fitted:
            probabilities = probabilities[:, self._head().columns]
        logits = np.log(probabilities.clip(min=_LEAST_PROBABILITY))
        return ExpertAnswer.from_logits(logits, self._classes)

    def save(self, folder: Path) -> None:
        card = {"format": FORMAT_VERSION, "classes": self._classes, "numeric": self._numeric}
        if not self._is_given_fitted:
            save_skops(self._estimator, folder / _ESTIMATOR)
        write_json(folder / _CARD, card)

    def load(self, folder: Path) -> None:
        file = folder / _CARD
        try:
            card = json.loads(file.read_bytes())
            if card["format"] > FORMAT_VERSION:
                raise MetasenseError(f"{file} has format {card['format']}. Upgrade metasense.")
            self._classes, self._numeric = card["classes"], card["numeric"]
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise MetasenseError(
                f"{file} does not hold this expert's fit: {first_line(error)}."
            ) from error
        if not self._is_given_fitted:
            # The params name this class, so it is trusted as they are.
            kind = type(self._estimator)
            own = f"{kind.__module__}.{kind.__name__}"
            self._estimator = load_skops(folder / _ESTIMATOR, [own, *self._settings.trusted])

    def _from_file(self) -> Any:
        file = self._settings.model
        estimator = load_skops(Path(file), self._settings.trusted)
        if not (hasattr(estimator, "predict_proba") and hasattr(estimator, "classes_")):
            raise MetasenseError(
                f"{file} must hold a fitted classifier with predict_proba. "
                "CalibratedClassifierCV adds that to any classifier."
            )
        return estimator

    def _head(self) -> ClassifierHead:
        outputs = self._settings.classes or [str(name) for name in self._estimator.classes_]
        if len(outputs) != len(self._estimator.classes_):
            raise MetasenseError(
                f"{self._settings.model} has {len(self._estimator.classes_)} outputs, and "
                f"`classes` names {len(outputs)}."
            )
        return ClassifierHead.by_name(outputs, self._classes)

    def _inputs(self, items: Sequence[ExpertItem]) -> Any:
        """A list of texts, or a frame with NaN for what is missing, as pandas reads a file."""
        contents = [item.content for item in items]
        if all(isinstance(content, str) for content in contents):
            return contents
        if not all(isinstance(content, Mapping) for content in contents):
            raise MetasenseError("A scikit-learn expert reads texts, or rows as dicts.")
        frame = pd.DataFrame(contents)
        # In a small batch, a column may be empty in every row.
        return frame.where(frame.notna(), np.nan)

    def _as_it_was_fitted(self, rows: pd.DataFrame) -> Any:
        names = getattr(self._estimator, "feature_names_in_", None)
        if names is None:
            return rows.to_numpy()
        if missing := [name for name in names if name not in rows]:
            raise MetasenseError(
                f"{self._settings.model} reads the column {missing[0]}, which the rows lack."
            )
        return rows[list(names)]

    @contextmanager
    def _blaming(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # an estimator may raise anything
            raise MetasenseError(f"{self._settings.model} {what}: {first_line(error)}.") from error


def _unfitted(settings: ExpertSettings) -> Any:
    model = settings.model
    make = user_code.load(model) if settings.is_user_code else _classifier_named(model)
    with user_code.blaming(model, locate(settings)):
        estimator = make(**settings.options)
        if not is_classifier(estimator):
            raise TypeError(f"it gives a {type(estimator).__name__}, which is no classifier")
        # Each shard of a run fits for itself, and all must fit alike.
        seeds = {
            name: 0
            for name, value in estimator.get_params().items()
            if name.endswith("random_state") and value is None
        }
        return estimator.set_params(**seeds)


def _classifier_named(name: str) -> type:
    classifiers = dict(all_estimators(type_filter="classifier"))
    if name not in classifiers:
        near = difflib.get_close_matches(name, classifiers, n=1)
        raise MetasenseError(
            f"scikit-learn has no classifier {name}{f' (is it {near[0]}?)' if near else ''}. "
            "Name one by its class, a .skops file, or your own as FILE.py:FUNCTION."
        )
    return classifiers[name]
