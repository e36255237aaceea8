"""Read a user's trials from a file or a DataFrame."""

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metasense.errors import MetasenseError, first_line
from metasense.trials import cells
from metasense.trials.delimited import as_utf8, column_key, read_delimited
from metasense.trials.table import stored_header

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]
# The usual names of each role's column. The role's own name wins over the rest.
ROLES = {
    "expert": ["expert", "subj_idx", "subject", "participant", "model"],
    "confidence": ["confidence"],
    "score": ["score"],
    "correct": ["correct", "accuracy"],
    "stimulus": ["stimulus", "stimuli"],
    "response": ["response", "responses"],
    "label": ["label"],
    "prediction": ["prediction"],
    "item": ["item"],
    "probabilities": ["probabilities"],
    "cost": ["cost"],
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class UserTrials:
    """The cells as they were stored, indexed by row number, and the column in each role."""

    title: str
    frame: pd.DataFrame
    roles: dict[str, str]
    classes: tuple[str, ...] = ()  # where the file names the entries of its probabilities

    def column(self, name: str) -> str:
        """The file's own spelling of a column, or of a role."""
        found = [column for column in self.frame if column_key(column) == column_key(name)]
        if name in found and found.count(name) == 1:
            return name
        if len(found) > 1:
            raise MetasenseError(f"{self.title} has {len(found)} columns named {name}. Rename one.")
        if not found and name not in self.roles:
            columns = ", ".join(self.frame.columns[:30])
            raise MetasenseError(f"{self.title} has no column {name}. It has {columns}.")
        return found[0] if found else self.roles[name]

    def convert(self, column: str, of_cell: Callable[[object], object]) -> pd.Series:
        try:
            return cells.convert(self.frame[column], of_cell)
        except TypeError as error:
            raise MetasenseError(f"{self.title}: {column} must hold single values.") from error

    def missing(self, column: str) -> pd.Series:
        values = self.frame[column]
        numeric = pd.api.types.is_numeric_dtype(values)
        return values.isna() if numeric else self.convert(column, cells.is_missing)

    def numbers(self, column: str) -> pd.Series:
        try:
            values = _floats(self.frame[column])
        except (TypeError, ValueError):
            values = self.convert(column, cells.number)
        return self._all_read(column, values, "a finite number")

    def with_gaps(self, column: str, read: Callable[["UserTrials", str], pd.Series]) -> pd.Series:
        """`read` is `numbers` or `truths`. Its values as floats, with NaN for missing cells."""
        with suppress(MetasenseError):
            return read(self, column).astype(float)
        missing = self.missing(column)
        present = replace(self, frame=self.frame.loc[~missing, [column]])
        values = np.full(len(missing), np.nan)
        values[~missing] = read(present, column) if len(present.frame) else []
        return pd.Series(values, missing.index, copy=False)

    def truths(self, column: str) -> pd.Series:
        return self._all_read(column, self.convert(column, cells.truth), "true or false") == 1

    def keeping(self, rows: pd.Series) -> "UserTrials":
        return replace(self, frame=self.frame[rows])

    def _all_read(self, column: str, values: pd.Series, kind: str) -> pd.Series:
        if (unread := ~np.isfinite(values)).any():
            row = unread.idxmax()
            cell = str(self.frame.at[row, column])[:40]
            raise MetasenseError(f"{self.title}, row {row}: {column} is {cell!r}, not {kind}.")
        return values


def read_user_trials(
    source: Source,
    *,
    columns: Mapping[str, str],
    where: Mapping[str, object],
    not_roles: Sequence[str] = (),
) -> UserTrials:
    """`columns` maps roles to columns. `where` keeps rows with a value, or with one of a list."""
    if unknown := columns.keys() - ROLES.keys():
        raise MetasenseError(f"{min(unknown)} is no column role. They are {', '.join(ROLES)}.")
    if isinstance(source, pd.DataFrame):
        title, frame = "The DataFrame", _numbered(source)
    else:
        confidence = columns.get("confidence", "confidence")
        hint = " Name that column with --column confidence=NAME."
        title, frame = str(source), read_table(Path(source), confidence, hint=hint)
    classes = tuple(frame.attrs.get("classes", ()))
    if frame.empty:
        raise MetasenseError(f"{title} has no trials.")
    trials = UserTrials(title, frame.rename(columns=str), {}, classes)
    trials.roles.update(_find_roles(trials, columns, [*not_roles, *where]))
    for name, wanted in where.items():
        trials = _where(trials, trials.column(name), wanted)
    return trials


def read_table(path: Path, header: str, *, hint: str) -> pd.DataFrame:
    """Indexed by row number. In delimited text, the header is the line that names `header`."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise MetasenseError(f"{path}: {error.strerror}.") from error
    if raw.startswith(b"PAR1"):
        try:
            stored = stored_header(pq.read_schema(pa.BufferReader(raw)), path)
            frame = pd.read_parquet(pa.BufferReader(raw))
        except (OSError, ValueError, pa.ArrowException) as error:
            raise MetasenseError(f"{path} is not readable Parquet: {first_line(error)}.") from error
        frame.attrs = {"classes": stored.get("classes", ())}
        return _numbered(frame)
    raw = as_utf8(raw, path)
    if raw[:10_000].lstrip().startswith(b"{"):
        return _read_json_lines(raw.decode(), path)
    return read_delimited(raw, path, header, hint)


def _floats(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.StringDtype):
        # Arrow reads text without making a Python object of each cell.
        floats = pa.array(values).cast(pa.float64()).to_numpy(zero_copy_only=False)
        return pd.Series(floats, values.index, copy=False)
    return values.astype(float)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _read_json_lines(text: str, path: Path) -> pd.DataFrame:
    rows = {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                rows[number] = {**json.loads(line)}
        except (ValueError, TypeError, RecursionError) as error:
            raise MetasenseError(f"{path}, line {number} is not one whole JSON object.") from error
    return pd.DataFrame(list(rows.values()), index=list(rows), dtype=object)


def _find_roles(
    trials: UserTrials, chosen: Mapping[str, str], not_roles: Sequence[str]
) -> dict[str, str]:
    roles = {role: trials.column(name) for role, name in chosen.items()}
    free = {column_key(name) for name in trials.frame} - set(map(column_key, chosen.values()))
    for role, names in ROLES.items():
        found = [name for name in names if column_key(name) in free]
        if role in roles or not found or (role == "score" and "confidence" in chosen):
            continue
        if len(found) > 1 and found[0] != role:
            found = [name for name in found if column_key(name) not in map(column_key, not_roles)]
            if len(found) != 1:
                options = [trials.column(name) for name in names if column_key(name) in free]
                raise MetasenseError(
                    f"{trials.title}: {' or '.join(options)} could be the {role}. "
                    f"Choose one, as in --column {role}={options[-1]}."
                )
        roles[role] = trials.column(found[0])
    if "confidence" not in roles:
        raise MetasenseError(
            f"{trials.title} has no confidence column among {', '.join(trials.frame.columns[:30])}."
            " Name it with --column confidence=NAME."
        )
    return roles


def _where(trials: UserTrials, column: str, wanted: object) -> UserTrials:
    values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    labels = trials.convert(column, cells.label)
    for value in values:
        if not (labels == cells.label(value)).any():
            present = ", ".join(cells.in_order(labels.unique())[:12])
            raise MetasenseError(f"{trials.title}: {column} is never {value}. It has {present}.")
    kept = labels.isin([cells.label(value) for value in values])
    log.info("Kept %d of %d rows, by their %s.", kept.sum(), len(kept), column)
    return trials.keeping(kept)
