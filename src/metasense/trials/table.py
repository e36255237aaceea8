"""The decoded table that every measure, policy and report reads."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from metasense.arrays import Bools, Floats, Indices
from metasense.errors import MetasenseError
from metasense.trials.groups import Group, cell_texts, split_into_groups
from metasense.trials.matrix import AnswerMatrix
from metasense.trials.notes import Note
from metasense.trials.options import Scale
from metasense.trials.pivot import pivot
from metasense.trials.raw import RawTable

_MOST_TASKS = 20
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Trials:
    """A row for each answer of each expert, decoded once. `read_trials` makes one.

    Attributes:
        title: The file's name, for messages.
        frame: The typed columns, indexed by row number in the file. It always has `expert`
            (categorical), `confidence`, `score` and `correct` (floats, NaN where unknown). Higher
            confidence is surer, `score` is what ranks the answers, and `correct` is 1 or 0. Where
            the file has them, `item`, `label` and `prediction` (categorical; a stimulus is a
            label, and a response a prediction), `cost` and `input` follow. Where the outcome is a
            `quality` from 0 to 1, that column has it, and `correct` is NaN throughout. An
            arbiter's log also has `selected`.
        scale: What the file's confidence column held, or None if it has none.
        is_probability: Whether `confidence` is the stated chance of being right. If not, it is a
            rating, of which only the order counts.
        has_score: Whether `score` is a column of its own, in log odds or the like.
        classes: The categories of `label` and `prediction`. Those of `probabilities` come first.
        probabilities: Of shape (rows, classes), where the file has them.
        roles: The file's column in each role that is used.
        notes: How the file was read, and what looks wrong in it.
        dropped: How many of the file's rows are not in `frame`, by the reason.
        in_time_order: False if the rows were sorted, shuffled or made from counts, so that their
            order says nothing of time.
        other_scale: The experts whose ratings are on another scale than the rest's.
    """

    title: str
    frame: pd.DataFrame = field(repr=False)
    scale: Scale | None
    is_probability: bool
    has_score: bool
    classes: tuple[str, ...] = field(repr=False)
    probabilities: Floats | None = field(repr=False)
    roles: dict[str, str]
    notes: tuple[Note, ...] = field(repr=False)
    dropped: dict[str, int]
    in_time_order: bool
    other_scale: tuple[str, ...] = field(repr=False)
    _raw: RawTable = field(repr=False)  # the cells of the same rows
    _shuffled: bool = field(default=False, repr=False)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def experts(self) -> tuple[str, ...]:
        """Their names, in the order of the file."""
        return tuple(self.frame["expert"].cat.categories)

    @property
    def has_quality(self) -> bool:
        """Whether the outcomes are a quality from 0 to 1, and not right or wrong."""
        return "quality" in self.frame

    @property
    def warnings(self) -> list[str]:
        """The notes on what looks wrong."""
        return [note.text for note in self.notes if note.warning]

    @property
    def other_columns(self) -> list[str]:
        """The file's columns without a role, by which trials may be grouped or filtered."""
        return [name for name in self._raw.frame.columns if name not in self.roles.values()]

    @property
    def unused_roles(self) -> set[str]:
        """Those for which the file has a column that proved unusable."""
        return self._raw.roles.keys() - self.roles.keys()

    @property
    def levels(self) -> tuple[float, ...]:
        """Every rating of the scale, used or not, where the file lists them, as counts do."""
        return self._raw.levels if self.scale == "rating" else ()

    def place(self, row: int) -> str:
        """The file and the row number of `frame.iloc[row]`, for a message."""
        return self._raw.place(self.frame.index[row])

    def require(self, *needed: Literal["confidence", "outcome"]) -> None:
        """Raise an error that says how to name the column, unless some row has each of these."""
        if "confidence" in needed and self.frame["confidence"].isna().all():
            if column := self.roles.get("confidence"):
                raise MetasenseError(f"{self.title}: {column} is empty in every row.")
            self.require_column("confidence")
        if "outcome" in needed and (problem := self._lack_of_outcomes()):
            raise MetasenseError(problem)

    def _lack_of_outcomes(self) -> str | None:
        if self.frame["correct"].notna().any():
            return None
        if self.has_quality:
            return (
                f"{self.title}: {self.roles['quality']} is a quality from 0 to 1, which only "
                "replay can use. Everything else needs answers that are right or wrong: add a "
                "column named correct, with 1 for a pass and 0 for a fail."
            )
        text = (
            f"{self.title} needs a correct column, or stimulus and response, or label and "
            "prediction, with values in them. "
        )
        if "label" not in self.frame or "prediction" in self.frame:
            return text + (
                "Name whether each answer was right with --column correct=NAME, or the true answer "
                "and the one given with --column label=NAME --column prediction=NAME. For a "
                "judge's mark from 0 to 1, add --column quality=NAME."
            )
        text += "Name the answers given with --column prediction=NAME."
        if self.scale and self.frame["label"].nunique() == 2:
            scale = "positive-class" if self.is_probability else "signed"
            text += (
                f" If the confidence runs from surely one class to the other, add --scale {scale}."
            )
            if self.roles.get("label") == "label" and self.roles.get("confidence") == "confidence":
                text += (
                    " If label is no class, but 1 for a right answer, add --column correct=label."
                )
        elif not self.scale and self.frame["label"].nunique() == 2:
            text += (
                " If a column holds the probability of one class, add --column confidence=NAME "
                "--scale positive-class instead."
            )
        return text

    def require_column(self, role: str) -> None:
        """Raise an error that says how to name the column in this role, unless there is one."""
        if role not in self.roles:
            present = ", ".join(self._raw.frame.columns[:30])
            raise MetasenseError(
                f"{self.title} has no {role} column among {present}. "
                f"Name it with --column {role}=NAME."
            )

    def groups(self, by: str | Sequence[str] = ()) -> list[Group]:
        """The trials of each expert, for each combination of the file's columns in `by`."""
        return split_into_groups(self.frame, self._raw, [by] if isinstance(by, str) else by)

    def matrix(self, experts: Sequence[str] | None = None) -> AnswerMatrix:
        """Arrays of shape (items, experts), as a stream: see `as_stream`.

        `experts` picks some and orders them. It needs items, and one row at most for each pair.
        """
        return pivot(self.as_stream(), experts)

    def as_stream(self) -> "Trials":
        """For what reads the rows one after another. If they are sorted, they are shuffled."""
        if self.in_time_order or self._shuffled:
            return self
        for note in self.notes:
            if note.affects == ("order",):
                log.warning("%s", note.text)
        return self.shuffled()

    def shuffled(self, seed: int = 0) -> "Trials":
        """The same trials in a random order, in which an item's rows stay together."""
        rng = np.random.default_rng(seed)
        if "item" in self.frame:
            items = self.frame["item"].cat
            new_place = rng.permutation(len(items.categories) + 1)
            order = np.argsort(new_place[items.codes.to_numpy()], kind="stable")
        else:
            order = rng.permutation(len(self))
        return replace(self.take(order), in_time_order=False, _shuffled=True)

    def ordered_by(self, column: str) -> "Trials":
        """The same trials in the rising order of a column of numbers or of ISO dates and times."""
        name = self._raw.column(column)
        cells = self._raw.frame[name]
        times = pd.to_numeric(cells, errors="coerce").where(cells.notna())
        if times.isna().all():
            times = pd.to_datetime(cells, errors="coerce", format="ISO8601", utc=True)
        if (unread := times.isna().to_numpy()).any():
            cell = str(cells[unread].iloc[0])[:40]
            raise MetasenseError(
                f"{self._raw.place_of_first(unread)}: {name} is {cell!r}, "
                "not a number or a time such as 2026-01-31 14:05."
            )
        notes = [note for note in self.notes if note.affects != ("order",)]
        return replace(
            self.take(times.argsort(kind="stable").to_numpy()),
            notes=(*notes, Note(f"The order in time is that of {name}.")),
            in_time_order=True,
        )

    def texts(self, column: str) -> pd.Series:
        """Each row's cell in a column of the file, as a group's key would spell it."""
        return cell_texts(self._raw, self._raw.column(column))

    def columns_with_two_labels(self) -> list[str]:
        """The file's other columns, such as a task's name, within which each expert has two."""
        labels, found = self.frame["label"], []
        for name, cells in self._raw.frame.drop(columns=list(self._raw.roles.values())).items():
            values = cells.astype(str)
            if values.nunique() <= _MOST_TASKS:
                n_labels = labels.groupby([self.frame["expert"], values]).nunique()
                found += [name] if (n_labels == 2).all() else []
        return found

    def take(self, rows: Indices | Bools) -> "Trials":
        """Only these rows, given by their places or by a mask."""
        frame = self.frame.iloc[rows]
        return replace(
            self,
            frame=frame.assign(expert=frame["expert"].cat.remove_unused_categories()),
            probabilities=None if self.probabilities is None else self.probabilities[rows],
            _raw=replace(self._raw, frame=self._raw.frame.iloc[rows]),
        )

    def describe(self) -> dict[str, Any]:
        """How the file was read, as `metasense describe --json` prints it.

        `n_left_out` counts the rows that no measure of confidence uses, and `left_out` says why.
        """
        graded = self.frame["quality" if self.has_quality else "correct"].notna()
        unrated = graded & self.frame["confidence"].isna() & (self.scale is not None)
        reasons = {"no outcome": int((~graded).sum()), "no confidence": int(unrated.sum())}
        left_out = {reason: n for reason, n in (self.dropped | reasons).items() if n}
        return {
            "roles": self.roles,
            "scale": self.scale,
            "experts": list(self.experts),
            "n_rows": len(self) + sum(self.dropped.values()),
            "n_left_out": sum(left_out.values()),
            "left_out": left_out,
            "n_items": self.frame["item"].nunique() if "item" in self.frame else None,
            "n_classes": self.frame["label"].nunique() if "label" in self.frame else None,
            "in_time_order": self.in_time_order,
            "notes": [note.text for note in self.notes if not note.warning],
            "warnings": [*self.warnings, *filter(None, [self._lack_of_outcomes()])],
        }

    def account(self) -> list[str]:
        """A few sentences on how the file was read, without the warnings."""
        facts = self.describe()
        n_experts = len(facts["experts"])
        size = f"{facts['n_rows']:,} rows of "
        size += "one expert" if n_experts == 1 else f"{n_experts:,} experts"
        if facts["n_items"]:
            size += f" on {facts['n_items']:,} items"
        columns = [
            role if column.casefold() == role else f"{column} as the {role}"
            for role, column in self.roles.items()
        ]
        return [f"{size}.", f"Columns used: {', '.join(columns)}.", *facts["notes"]]
