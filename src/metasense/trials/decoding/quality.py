"""Outcomes that are a quality from 0 to 1, such as a judge's mark or a share of right samples."""

import numpy as np

from metasense.arrays import Floats
from metasense.errors import MetasenseError
from metasense.trials.decoding.context import Decoding


def read_quality(table: Decoding, correct: Floats) -> tuple[Floats, Floats | None]:
    """Whether each answer was right, and its quality. Only one of them is known.

    `correct` is what the file's other columns say. It stands unless the user named the quality.
    """
    if not (column := table.roles.get("quality")):
        return correct, None
    if "quality" not in table.named and not np.isnan(correct).all():
        del table.roles["quality"]
        return correct, None
    quality = table.numbers(column)
    if (outside := (quality < 0) | (quality > 1)).any():
        raise MetasenseError(
            f"{table.raw.place_of_first(outside)}: {column} is {quality[outside][0]:g}, and a "
            "quality runs from 0 to 1. Rescale the column, or if it is not the outcome, name that "
            "with --column correct=NAME."
        )
    table.roles.pop("correct", None)
    if not ((quality > 0) & (quality < 1)).any():
        table.note(f"{column} is only ever 0 or 1, so it is read as wrong or right.")
        return quality, None
    table.note(f"The outcome is {column}, from 0 to 1, so an accuracy is a mean quality.")
    return np.full(len(quality), np.nan), quality
