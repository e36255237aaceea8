"""Decide which spellings of labels and predictions are the same class."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from metasense.arrays import Bools
from metasense.trials import cells
from metasense.trials.decoding.context import Decoding

_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_TRUTH_WORDS = ({"true": "1", "false": "0"}, {"yes": "1", "no": "0"}, {"t": "1", "f": "0"})
_WRAPPING = " ()[]*\"'"
# How far predictions must follow a label, from chance (0) to always (1), to prove it a class.
_LEAST_AGREEMENT = 0.3

Keys = dict[str, str | None]  # each spelling's class, or None where it stands for an empty cell


def same_classes(
    table: Decoding,
    label: pd.Categorical,
    prediction: pd.Categorical,
    named: Sequence[str],
) -> tuple[pd.Categorical, pd.Categorical]:
    """Both over one list of classes, which starts with the `named` ones."""
    spellings = list(dict.fromkeys([*named, *prediction.categories, *label.categories]))
    keys: Keys = {text: cells.label(text) for text in spellings}
    _read_thousands(keys)
    _match_truth_words(table, keys, label, prediction)
    _see_through_punctuation(table, keys, label, prediction)
    _keep_apart(table, keys, label, prediction, named)
    for text in filter(cells.is_missing, spellings):
        if text not in named and not _is_class(table, text, label, prediction):
            keys[text] = None

    first_spelling: dict[str | None, str] = {}
    for text in [*named, *label.categories, *prediction.categories]:
        first_spelling.setdefault(keys[text], text)
    first_spelling.pop(None, None)
    numbers = {key: number for number, key in enumerate(first_spelling)}
    classes = pd.Index(list(first_spelling.values()), dtype="str")

    def recoded(column: pd.Categorical) -> pd.Categorical:
        places = [numbers.get(keys[text], -1) for text in column.categories]
        return pd.Categorical.from_codes(np.array([*places, -1])[column.codes], classes)

    return recoded(label), recoded(prediction)


def _read_thousands(keys: Keys) -> None:
    """1,500 is 1500, unless only 1.5 is there to match it."""
    plain = {key for text, key in keys.items() if "," not in text}
    for text in filter(_THOUSANDS.fullmatch, keys):
        whole = cells.label(text.replace(",", ""))
        is_fraction = "." in str(keys[text]) and keys[text] in plain
        if whole in plain or not is_fraction:
            keys[text] = whole


def _match_truth_words(
    table: Decoding, keys: Keys, label: pd.Categorical, prediction: pd.Categorical
) -> None:
    """True is 1 where one column, or one expert, has words and another has 0 and 1."""
    written = [*label.categories, *prediction.categories]
    present = {keys[text] for text in written if not cells.is_missing(text)}
    for words in _TRUTH_WORDS:
        if present & words.keys() and present & {"0", "1"} and present <= {*words, "0", "1"}:
            keys.update({text: words[key] for text, key in keys.items() if key in words})
            table.note("{} is read as 1, and {} as 0.".format(*words).capitalize())


def _see_through_punctuation(
    table: Decoding, keys: Keys, label: pd.Categorical, prediction: pd.Categorical
) -> None:
    """A prediction such as (A) or "Yes." that is no label stands for the label inside it."""
    labels = {keys[text] for text in label.categories}
    mended = []
    for text in prediction.categories:
        bare = text.strip(_WRAPPING).rstrip(_WRAPPING + ".")
        if bare and bare != text and keys[text] not in labels and cells.label(bare) in labels:
            keys[text] = cells.label(bare)
            mended.append((text, bare))
    if mended:
        table.note("Predictions such as {} are read as {}.".format(*mended[0]))


def _keep_apart(
    table: Decoding,
    keys: Keys,
    label: pd.Categorical,
    prediction: pd.Categorical,
    named: Sequence[str],
) -> None:
    """c and C, or 1.1 and 1.10, are two classes if both are named or experts tell them apart."""
    apart = _sharing_a_key(named, keys)
    alike = _sharing_a_key(label.categories, keys)
    if alike and _told_apart(table, keys, label, prediction, alike):
        first, second = [text for text in alike if keys[text] == keys[alike[0]]][:2]
        table.note(f"Labels such as {first} and {second} are different classes.")
        apart += alike
    keys.update({text: f"exactly {text}" for text in apart})


def _sharing_a_key(spellings: Sequence[str], keys: Keys) -> list[str]:
    present = [text for text in spellings if not cells.is_missing(text)]
    counts = Counter(keys[text] for text in present)
    return [text for text in present if counts[keys[text]] > 1]


def _told_apart(
    table: Decoding, keys: Keys, label: pd.Categorical, prediction: pd.Categorical, alike: list[str]
) -> bool:
    """Whether predictions follow the label's very spelling, by Cohen's kappa within experts."""
    rows = pd.DataFrame({"expert": table.expert, "label": label, "prediction": prediction})
    rows = rows.iloc[table.sample]
    rows = rows[rows["label"].isin(alike) & rows["prediction"].isin(alike)].astype(str)
    rows["key"] = rows["label"].map(keys)
    rows = rows[rows["key"] == rows["prediction"].map(keys)]
    observed = (rows["label"] == rows["prediction"]).sum()
    if observed == len(rows):
        return False  # never confused, so no grade depends on it
    labels, predictions = (
        rows.groupby(["expert", "key", rows[name].rename("spelling")]).size()
        for name in ("label", "prediction")
    )
    sizes = labels.groupby(["expert", "key"]).transform("sum")
    expected = (labels / sizes * predictions).sum()
    return observed - expected > max(_LEAST_AGREEMENT * (len(rows) - expected), expected**0.5)


def _is_class(
    table: Decoding, text: str, label: pd.Categorical, prediction: pd.Categorical
) -> bool:
    """Whether None, NA or the like is an answer, and no empty cell."""
    if text == "Na":  # sodium: programs write NA or nan
        return True
    if text not in label.categories or text not in prediction.categories:
        return False
    is_label: Bools = np.asarray(label == text)
    is_predicted: Bools = np.asarray(prediction == text)
    # Rows that hold nothing have it in both columns. A class is also confused with others.
    confused = (is_label & ~is_predicted).any() and (is_predicted & ~is_label).any()
    if not confused and text.casefold() != "none":
        return False
    both = is_label & is_predicted
    if column := table.roles.get("confidence"):
        both &= ~table.raw.missing(column).to_numpy()
    chance = is_predicted.mean()
    return both.sum() / is_label.sum() - chance > _LEAST_AGREEMENT * (1 - chance)
