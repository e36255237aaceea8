"""Turn each expert's confidences into chances of being right: fit on a table, save, apply."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self, Unpack, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import BaseModel, ValidationError

from metasense.arrays import Floats
from metasense.calibration.confidence_maps import ConfidenceMap, Method, fit_map
from metasense.errors import MetasenseError, first_line
from metasense.files import write_text
from metasense.stats.estimates import mean_estimate
from metasense.trials.groups import Group
from metasense.trials.options import Reading, Where
from metasense.trials.reading import Source, read_trials

FORMAT_VERSION = 1
_FEWEST_TRIALS = 20
_FOLDS = 5


class _Header(BaseModel):
    kind: Literal["metasense.recalibrator"] = "metasense.recalibrator"
    format: int = FORMAT_VERSION


class _Stored(_Header):
    takes: Literal["probability", "rating"]
    maps: dict[str, ConfidenceMap]
    held_out: list[dict[str, str | int | float | None]]


class Recalibrator:
    """For each expert, a map from its confidence to its chance of being right.

    Make one with `fit` or `load`.
    """

    def __init__(self, stored: _Stored) -> None:
        self._stored = stored

    @classmethod
    def fit(
        cls,
        trials: Source,
        *,
        method: Method = "platt",
        where: Where | None = None,
        columns: Mapping[str, str] | None = None,
        **reading: Unpack[Reading],
    ) -> Self:
        """Learn each expert's map from its graded answers.

        Args:
            trials: A file, a DataFrame, a list of them, or `Trials`.
            method: "platt", a logistic curve, or "isotonic", any rising curve, which needs about
                a thousand trials to do as well.
            where: Keeps only some rows, as in `read_trials`.
            columns: The file's column for a role, as in `{"confidence": "Rating"}`.
            reading: Further options of `read_trials`, such as `scale`.
        """
        if method not in get_args(Method):
            raise MetasenseError(f"method must be {' or '.join(get_args(Method))}, not {method!r}.")
        decoded = read_trials(trials, columns=columns, where=where, **reading)
        decoded.require("confidence", "outcome")
        is_probability = decoded.is_probability
        maps, held_out = {}, []
        for group in decoded.groups():
            n_items = len(group.correct if group.items is None else np.unique(group.items))
            if n_items < _FEWEST_TRIALS:
                raise MetasenseError(
                    f"{decoded.title}: {group.name} has {n_items} graded items with a confidence, "
                    f"and recalibration needs {_FEWEST_TRIALS}. Leave it out with --where."
                )
            maps[group.name] = fit_map(method, group.confidence, group.correct, is_probability)
            held_out.append(_cross_validated(group, method, is_probability))
        takes: Literal["probability", "rating"] = "probability" if is_probability else "rating"
        return cls(_Stored(takes=takes, maps=maps, held_out=held_out))

    @property
    def experts(self) -> tuple[str, ...]:
        """Those that it has a map for."""
        return tuple(self._stored.maps)

    @property
    def held_out(self) -> pd.DataFrame:
        """What the maps do to the Brier score, by five-fold cross-validation over the items.

        `brier_before` is of the stated probabilities, or for ratings of always stating the
        accuracy. `brier_change` has a paired 95% interval, and is below 0 where the map helps.
        """
        return pd.DataFrame(self._stored.held_out)

    def apply(self, confidence: ArrayLike, expert: str | None = None) -> Floats:
        """The chance of being right at each confidence. NaN stays NaN.

        Args:
            confidence: Probabilities from 0 to 1, or ratings if it was fitted on those. A file's
                other scales, such as percent, are converted by `apply_trials` alone.
            expert: Whose they are. It may be left out if there is only one.
        """
        if expert is None and len(self.experts) == 1:
            expert = self.experts[0]
        if expert not in self._stored.maps:
            raise MetasenseError(
                f"There is no map for the expert {expert!r}, only for {', '.join(self.experts)}."
            )
        try:
            values = np.asarray(confidence, dtype=float)
        except (TypeError, ValueError) as error:
            raise MetasenseError(f"Confidences must be numbers: {first_line(error)}.") from error
        if self._stored.takes == "probability" and ((values < 0) | (values > 1)).any():
            raise MetasenseError("It was fitted on probabilities, so confidences are from 0 to 1.")
        return self._stored.maps[expert].chance(values)

    def apply_trials(
        self,
        trials: Source,
        *,
        where: Where | None = None,
        columns: Mapping[str, str] | None = None,
        **reading: Unpack[Reading],
    ) -> pd.DataFrame:
        """A trial table with recalibrated confidences. The arguments are those of `fit`.

        The trials need no outcomes. Their earlier confidences are kept as `stated`.
        """
        decoded = read_trials(trials, columns=columns, where=where, **reading)
        decoded.require("confidence")
        holds = "probability" if decoded.is_probability else "rating"
        if holds != self._stored.takes:
            raise MetasenseError(
                f"The confidence in {decoded.title} is a {holds}, and the map is for a "
                f"{self._stored.takes}. If they are the same, say so with --scale."
            )
        frame = decoded.frame.drop(columns="score").dropna(axis=1, how="all")
        chances = np.empty(len(frame))
        for expert, rows in frame.groupby("expert", observed=True).indices.items():
            chances[rows] = self.apply(frame["confidence"].iloc[rows], str(expert))
        others = {name: decoded.texts(name) for name in decoded.other_columns if name not in frame}
        return frame.assign(**others | {"confidence": chances, "stated": frame["confidence"]})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as versioned JSON."""
        try:
            write_text(Path(path), self._stored.model_dump_json(indent=2) + "\n")
        except OSError as error:
            raise MetasenseError(f"{path}: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The one that `save` wrote to `path`."""
        try:
            text = Path(path).read_bytes()
            if (version := _Header.model_validate_json(text).format) > FORMAT_VERSION:
                raise MetasenseError(f"{path} has format {version}. Upgrade metasense.")
            return cls(_Stored.model_validate_json(text))
        except OSError as error:
            raise MetasenseError(f"{path}: {error.strerror}.") from error
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "its text"
            raise MetasenseError(
                f"{path} is no saved recalibrator: {place}: {first['msg']}."
            ) from error


def _cross_validated(
    group: Group, method: Method, is_probability: bool
) -> dict[str, str | int | float | None]:
    items = np.arange(len(group.correct)) if group.items is None else group.items
    item_numbers = np.unique(items, return_inverse=True)[1]
    fold = np.random.default_rng(0).permutation(item_numbers.max() + 1)[item_numbers] % _FOLDS
    before, after = group.confidence.copy(), np.empty(len(items))
    for is_held_out in (fold == number for number in range(_FOLDS)):
        confidence, correct = group.confidence[~is_held_out], group.correct[~is_held_out]
        fitted = fit_map(method, confidence, correct, is_probability)
        after[is_held_out] = fitted.chance(group.confidence[is_held_out])
        if not is_probability:
            before[is_held_out] = correct.mean()
    errors_before, errors_after = (before - group.correct) ** 2, (after - group.correct) ** 2
    change = mean_estimate(errors_after - errors_before, group.items)
    return {
        "expert": group.name,
        "n_trials": len(items),
        "brier_before": float(errors_before.mean()),
        "brier_after": float(errors_after.mean()),
        "brier_change": change.value,
        "brier_change_lower": float(change.lower),
        "brier_change_upper": float(change.upper),
    }
