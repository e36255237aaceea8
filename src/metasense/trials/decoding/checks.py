"""Warn of what looks wrong once every column is decoded."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metasense.trials import cells
from metasense.trials.decoding.context import Decoding, some_of
from metasense.trials.decoding.order import sorted_by
from metasense.trials.decoding.rank_sums import aurocs_by
from metasense.trials.options import Scale

# Standard errors from chance, for the whole file and for one expert among many.
_CLEAR_Z, _CLEAR_Z_OF_ONE = 3.0, 4.0
UNGRADED_ROWS = "rows with an empty cell for the outcome"
_MINOR_SHARE = 0.05  # of an expert's rows
_OF_BEING_RIGHT = re.compile(
    r"(?i)corr|right|acc|hit|succe|pass|solv|match|judge|conf|cert|sure|(?<![a-z])ok(?![a-z])"
)
_LEAST_SHARE_BELOW_A_HALF = 0.2


def warn_of_gaps(table: Decoding, frame: pd.DataFrame, *, has_confidence: bool) -> None:
    ungraded = frame["correct"].isna().to_numpy()
    if ungraded.any() and not ungraded.all():
        shares = pd.Series(ungraded).groupby(table.expert).mean()
        text = (
            f"Left out {ungraded.sum():,} of {len(frame):,} {UNGRADED_ROWS}, "
            f"first in {table.raw.place_of_first(ungraded)}."
        )
        # In an arbiter's log, these are the answers that got no feedback.
        is_uneven = shares.max() - shares.min() > _MINOR_SHARE and "selected" not in frame
        if is_uneven:
            text += (
                f" That is {shares.max():.0%} of the rows of {shares.idxmax()}. If those were "
                "failures to answer, its accuracy is overstated: grade them as wrong."
            )
        table.warn(text, "outcome", is_minor=not is_uneven)
    unrated = frame["confidence"].isna().to_numpy() & ~ungraded
    if has_confidence and unrated.any():
        accuracy = frame["correct"].to_numpy()[unrated].mean()
        shares = pd.Series(unrated).groupby(table.expert).mean()
        table.warn(
            f"{unrated.sum():,} of {len(frame):,} rows have an outcome and no confidence, first in "
            f"{table.raw.place_of_first(unrated)}, and {accuracy:.0%} of them are right. They "
            "count for accuracy, and are left out of the measures of confidence.",
            "confidence",
            is_minor=shares.max() < _MINOR_SHARE,
        )


def check_names(table: Decoding, by: Sequence[str]) -> None:
    """Names that differ by a slip of typing split one expert's or one group's rows."""
    names = {"experts": table.expert.categories}
    for column in map(table.raw.column, by):
        if not pd.api.types.is_numeric_dtype(table.raw.frame[column]):
            names[f"values of {column}"] = table.raw.categories(column).categories
    for kind, spellings in names.items():
        plain = spellings.str.normalize("NFKC").str.casefold().str.rstrip(".")
        if plain.has_duplicates:
            first, second, *_ = spellings[plain == plain[plain.duplicated()][0]]
            table.warn(
                f"{first!r} and {second!r} are read as two {kind}. If one, spell them alike."
            )


def check_pairing(table: Decoding, trials: pd.DataFrame) -> None:
    """Sorted labels agree row for row in any order. Only alike confidences then show the pairs."""
    if not table.raw.is_paired_by_row or sorted_by(trials) != "label":
        return
    ranks = trials.groupby(["expert", "label"])["score"].rank(pct=True)
    by_item = trials.assign(rank=ranks).pivot(index="item", columns="expert", values="rank")
    alike = by_item.apply(lambda own: _correlation_z(own, by_item.iloc[:, 0]))
    if not (alike > _CLEAR_Z).all():
        table.warn(
            "The labels are sorted, so they do not prove that the same row is the same item, and "
            "nor do the confidences. If it is not, comparisons and gains from selection are "
            "wrong: name each row's item with --column item=NAME.",
            "pairing",
        )


def _correlation_z(first: pd.Series, second: pd.Series) -> float:
    """In standard errors from 0, for ranks from 0 to 1, whose variance is at most 1/12."""
    products = ((first - first.mean()) * (second - second.mean())).dropna()
    return float(12 * products.sum() / np.sqrt(max(len(products), 1)))


def check_answer_key(table: Decoding, trials: pd.DataFrame) -> None:
    """`correct` may hold the right one of two keys, 0 and 1, beside the key that was pressed."""
    roles = table.raw.roles
    said = roles.get("response") or roles.get("prediction")
    if not said or "correct" not in roles or "correct" in table.named or "label" in trials:
        return
    keys = table.raw.convert(said, cells.number).to_numpy(dtype=float)
    grades = trials["correct"].to_numpy()
    known = ~np.isnan(keys + grades)
    keys, grades = keys[known], grades[known]
    if set(np.unique(keys)) != {0, 1} or not 0 < grades.mean() < 1:
        return
    is_related = np.corrcoef(keys, grades)[0, 1] * np.sqrt(len(keys)) > _CLEAR_Z
    if is_related and (agreement := (keys == grades).mean()) > grades.mean() + _MINOR_SHARE:
        column = roles["correct"]
        table.warn(
            f"{column} is read as whether each answer was right, but {said} equals it in "
            f"{agreement:.0%} of the trials. If it is the right answer, these results are wrong: "
            f"add --column stimulus={column} --column response={said}.",
            "outcome",
            "confidence",
        )


def check_direction(table: Decoding, trials: pd.DataFrame, scale: Scale) -> None:
    """Confidence that falls with being right, or that gives the outcome away."""
    trials = trials.dropna(subset=["score", "correct"])
    found = aurocs_by(trials["expert"], trials["score"], trials["correct"])
    if found.empty:
        return
    column = table.roles.get("confidence", "the confidence")
    weights = 1 / found["variance"]
    pooled = np.average(found["auroc"], weights=weights)
    z = (found["auroc"] - 0.5) / np.sqrt(found["variance"])
    falling = list(found.index[(z < -_CLEAR_Z_OF_ONE) & (found["auroc"] < 0.35)])
    is_anyone_rising = (z > _CLEAR_Z).any()
    if pooled == 1 and found["n_rarer"].sum() >= 20:
        table.warn(
            f"{column} is higher for every right answer than for any wrong one. Check that it is "
            "not a grade, or derived from one.",
            "confidence",
        )
    elif (
        (pooled - 0.5) * np.sqrt(weights.sum()) < -_CLEAR_Z
        and pooled < 0.45
        and not is_anyone_rising
    ):
        advice = "If a higher number is less sure, add --scale reversed."
        if scale == "reversed":
            advice = "If a higher number is surer after all, add --scale rating."
        is_derived = "confidence" not in table.roles or scale in ("signed", "positive-class")
        if is_derived or _below_chance(trials):
            advice = "Check the codes of the answers."
        table.warn(
            f"By {column}, wrong answers are surer than right ones (AUROC {pooled:.2f}). {advice}",
            "confidence",
        )
    elif falling:
        table.warn(
            f"By {column}, the wrong answers of {some_of(falling)} are surer than the right ones. "
            "Check whether they used the scale, or the response keys, the other way round.",
            "confidence",
        )


def check_chance(table: Decoding, trials: pd.DataFrame) -> None:
    """An accuracy far below chance means that codes are swapped or shifted."""
    if below := _below_chance(trials):
        table.warn(
            f"Some experts are right far less often than by chance: {some_of(below)}. Check "
            "whether the codes of the classes are swapped, or count from 0 in one place and "
            "from 1 in another.",
            "outcome",
        )


def check_one_sided(table: Decoding, trials: pd.DataFrame) -> None:
    """Without labels, P(class 1) shows as accuracy that is high at both ends."""
    bands = pd.cut(trials["confidence"], [-1, 0.2, 0.35, 0.65, 0.8, 1], labels=False)
    found = trials["correct"].groupby(bands).agg(["mean", "count"]).reindex([0, 2, 4])
    if not (found["count"] >= 10).all():
        return
    low, middle, high = found["mean"]
    error = np.sqrt(0.25 / found["count"].iloc[0] + 0.25 / found["count"].iloc[1])
    if min(low, high) > 0.75 and min(low, high) - middle > _CLEAR_Z * error:
        table.warn(
            f"Answers are {low:.0%} right where {table.roles['confidence']} is near 0, and "
            f"{middle:.0%} where it is near a half. If it is the probability of one of two "
            "classes, add --scale positive-class.",
            "confidence",
        )


def check_named_outcome(table: Decoding, trials: pd.DataFrame) -> None:
    """A true class with P(class 1) looks just like an outcome with a calibrated confidence."""
    if "correct" not in table.named or "label" in trials or "prediction" in trials:
        return
    correct, confidence = table.roles["correct"], table.roles["confidence"]
    if _OF_BEING_RIGHT.search(f"{correct} {confidence}"):
        return
    # The likelier of two classes never has less than a half.
    if (trials["confidence"] < 0.5).mean() >= _LEAST_SHARE_BELOW_A_HALF:
        table.warn(
            f"{correct} is read as whether each answer was right. If it is the true class, and "
            f"{confidence} the probability of class 1, these results are wrong: replace --column "
            f"correct={correct} with --column label={correct} --scale positive-class.",
            "outcome",
            "confidence",
        )


def experts_on_another_scale(table: Decoding, frame: pd.DataFrame) -> tuple[str, ...]:
    """Those whose ratings run far higher or lower than the typical expert's."""
    by_expert = frame.groupby("expert")["confidence"]
    least, tops = by_expert.min().dropna(), by_expert.max().dropna()
    usual = tops.quantile(0.5, interpolation="lower")
    if len(tops) < 2 or usual <= 0 or least.min() < 0:
        return ()
    odd = (tops > 4 * usual) & (tops >= 10)
    odd |= (tops <= 1) & (usual >= 4) & (by_expert.nunique().reindex(tops.index) > 2)
    odd |= (tops <= 10) & (usual >= 50) & (least < tops)
    if len(tops) >= 5 and (tops == usual).mean() >= 0.75:
        share_above = (frame["confidence"] > usual).groupby(frame["expert"]).mean()
        odd |= share_above.reindex(tops.index) > 0.2
    names = list(tops.index[odd])
    if names:
        table.warn(
            f"Expert {some_of(names)} seems to use another scale: {table.roles['confidence']} runs "
            f"from {least[names[0]]:g} to {tops[names[0]]:g} there, and up to {usual:g} for the "
            "typical one. Each is fitted on its own scale, and mean confidences do not compare.",
            "confidence",
        )
    return tuple(names)


def _below_chance(trials: pd.DataFrame) -> list[str]:
    n_classes = trials["label"].nunique() if "label" in trials else 0
    if not 2 <= n_classes <= len(trials) / 10:
        return []
    if "prediction" in trials:
        trials = trials[trials["prediction"].isin(trials["label"].dropna().unique())]
    # The mean over the classes, since a biased expert can be below chance on a common one.
    by_class = trials.groupby(["expert", "label"])["correct"].agg(["mean", "count"])
    balanced = by_class["mean"].groupby("expert").mean()
    chance = 1 / n_classes
    variances = (chance * (1 - chance) / by_class["count"]).groupby("expert").sum()
    n_met = by_class.groupby("expert").size()
    is_clear = chance - balanced > _CLEAR_Z_OF_ONE * np.sqrt(variances) / n_met
    # Shifted codes leave the first or the last class without a prediction that is a label.
    has_most = n_met >= max(2, n_classes - 1)
    return list(balanced.index[has_most & is_clear & (balanced < 0.8 * chance)])
