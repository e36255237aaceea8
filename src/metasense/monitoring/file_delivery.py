"""Read a file in the inbox as a delivery: of traffic, of labels, or of both."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metasense.errors import MetasenseError
from metasense.monitoring.records import NO_PREDICTION, Delivery
from metasense.monitoring.rows import records_of
from metasense.trials import cells
from metasense.trials.columns import first_column, trials_header
from metasense.trials.decoding.checks import UNGRADED_ROWS
from metasense.trials.formats.files import read_file
from metasense.trials.reading import read_trials
from metasense.trials.roles import ROLES, column_key, owner_of
from metasense.trials.table import Trials

_GRADING_ROLES = {"correct", "label", "stimulus"}
log = logging.getLogger(__name__)


def read_delivery(path: Path, reading: dict[str, Any]) -> Delivery:
    """`reading` has the keywords of `read_trials`, for files of all three kinds."""
    cells_of_file = _cells(path, reading)
    trials = read_trials(path, quiet=True, **_for_this_file(reading, cells_of_file, path))
    if trials.has_quality:
        trials.require("outcome")
    # Reading numbers the rows of a wide table. No other file can know those numbers.
    is_numbered = trials.roles.get("item") == "item" and not first_column(
        cells_of_file, ROLES["item"]
    )
    has_ids = "item" in trials.roles and ("item" in reading["columns"] or not is_numbered)
    has_confidence = bool(trials.roles.keys() & {"confidence", "probabilities"})
    if not has_confidence:
        _check_no_confidence_is_missed(trials)
    is_traffic = has_confidence or _has_answers(trials)
    _log_notes(trials, is_traffic=is_traffic)
    if is_traffic:
        trials = trials.as_stream()
    else:
        _check_labels(trials, has_ids=has_ids)
    rows = _traffic_rows(trials) if is_traffic else _label_rows(trials)
    if has_ids:
        rows = _with_items(rows, trials)
    elif "item" not in rows:
        rows["item"] = range(len(rows))
    records = records_of(rows, trials.place)
    if not has_ids:
        for record in records:
            record.name = None
    return Delivery(
        trials.title,
        records,
        has_ids=has_ids,
        has_expert_column="expert" in trials.roles,
        has_confidence_column=has_confidence,
        scale=trials.scale,
        ratings=trials.scale is not None and not trials.is_probability,
        has_score=trials.has_score,
        has_unusable_score="score" in trials.unused_roles,
    )


def earliest_time(path: Path, reading: dict[str, Any]) -> float:
    """In the column `order_by`. Infinite for a file without times, or one that cannot be read."""
    try:
        frame = _cells(path, reading)
    except (MetasenseError, OSError):
        return np.inf
    if (column := first_column(frame, [reading["order_by"]])) is None:
        return np.inf
    times = frame[column].dropna().astype("str")
    if (numbers := pd.to_numeric(times, errors="coerce")).notna().any():
        return float(numbers.min())
    earliest = pd.to_datetime(times, errors="coerce", format="ISO8601", utc=True).min()
    return np.inf if pd.isna(earliest) else earliest.timestamp()


def _cells(path: Path, reading: dict[str, Any]) -> pd.DataFrame:
    header = trials_header(reading["columns"])
    return read_file(path, header, reading.get("encoding")).frame.rename(columns=str)


def _for_this_file(reading: dict[str, Any], frame: pd.DataFrame, path: Path) -> dict[str, Any]:
    """Traffic lacks the columns that were named for labels, and labels those of traffic."""
    named = reading["columns"]
    absent = {role for role, name in named.items() if not _has_column(frame.columns, name)}
    has_confidence = "confidence" not in absent and _has_column(
        frame.columns, named.get("confidence", "confidence")
    )
    # A file with a confidence is traffic, and so needs all but the labels.
    left_out = absent & _GRADING_ROLES if has_confidence else absent - {"item"}
    for role in sorted(left_out):
        log.info("%s has no column %s, so it is read without a %s.", path, named[role], role)
    options = reading | {"columns": {k: v for k, v in named.items() if k not in left_out}}
    if not has_confidence and not _has_column(frame.columns, reading.get("order_by") or ""):
        options.pop("order_by", None)
    return options


def _has_column(columns: Iterable[str], name: str) -> bool:
    """By itself, as a part of a wide table's names, or as the way into a nested one."""
    keys = {column_key(name), column_key(name.partition(".")[0])}
    return bool(name) and any(column_key(c) in keys or owner_of(c, [name]) for c in columns)


def _log_notes(trials: Trials, *, is_traffic: bool) -> None:
    """That labels have no confidence is not worth a note. `as_stream` tells of the order."""
    for note in trials.notes:
        # The monitor compares no experts, and leaves out no row for lack of a label.
        if "sample" in note.affects or UNGRADED_ROWS in note.text:
            continue
        if (is_traffic or note.warning) and note.affects != ("order",):
            log.log(logging.WARNING if note.warning else logging.INFO, "%s", note.text)


def _has_answers(trials: Trials) -> bool:
    """For a file without a confidence column."""
    has_predictions = bool(trials.roles.keys() & {"prediction", "response"})
    return "expert" in trials.roles and (has_predictions or bool(_column(trials, "selected")))


def _check_no_confidence_is_missed(trials: Trials) -> None:
    """Traffic whose confidence has an unusual name would pass for labels, and wait for ever."""
    for column in trials.other_columns:
        if column_key(column) in ("time", "cost"):
            continue
        try:
            values = cells.convert(trials.texts(column).head(1000), cells.number).dropna()
        except MetasenseError:
            continue
        if values.between(0, 1).all() and (values % 1 > 0).any():
            raise MetasenseError(
                f"{trials.title} has no confidence column, and {column} could be one. Name it "
                f"with --column confidence={column}. If it is none, take it out of the file."
            )


def _check_labels(trials: Trials, *, has_ids: bool) -> None:
    if not trials.roles.keys() & _GRADING_ROLES:
        trials.require_column("confidence")
    if not has_ids:
        raise MetasenseError(
            f"{trials.title} has no confidence column, so it holds labels, and no item column to "
            "join them by. Name the one that it has with --column ROLE=NAME."
        )


def _label_rows(trials: Trials) -> pd.DataFrame:
    rows = _plain_rows(trials, ["item", "expert", "correct", "label"])
    if "expert" not in trials.roles:
        rows = rows.drop(columns="expert").rename(columns={"correct": "selected_correct"})
    return rows.assign(answered=False)


def _traffic_rows(trials: Trials) -> pd.DataFrame:
    names = ["item", "expert", "confidence", "score", "prediction", "cost", "correct", "label"]
    rows = _plain_rows(trials, names)
    if "stimulus" in trials.roles:  # subjects may see other stimuli under one trial number
        rows = rows.drop(columns="label", errors="ignore")
    if not trials.has_score:
        rows = rows.drop(columns="score")
    rows = rows.assign(**_decisions(trials, rows["expert"]))
    if "selected" in rows and "item" in rows:
        n_selected = rows[rows["selected"]].groupby("item")["expert"].nunique()
        if (n_selected > 1).any():
            text = "%s: item %s has several selected answers, so that column is not used."
            log.warning(text, trials.title, n_selected.idxmax())
            rows = rows.drop(columns="selected")
    if "cost" in rows and (negative := rows["cost"] < 0).any():
        raise MetasenseError(f"{trials.place(int(negative.argmax()))} has a cost below 0.")

    # A wide table of a cascade has empty cells for the experts that were not asked.
    said = rows.filter(["confidence", "prediction"]).notna().any(axis=1)
    never_says = ~said.groupby(rows["expert"]).transform("any")
    rows["answered"] = said | never_says | rows["correct"].notna() | rows.get("selected", False)
    if "prediction" in rows and "stimulus" not in trials.roles:
        _mark_failures(rows, said, trials)
    return rows


def _mark_failures(rows: pd.DataFrame, said: pd.Series, trials: Trials) -> None:
    """A label that comes later must make an empty prediction wrong, as one in the same row does."""
    blank = rows["prediction"].isna()
    predicts = ~blank.groupby(rows["expert"]).transform("all")
    mostly_silent = (~said).groupby(rows["expert"]).transform("mean") > 0.5
    failed = blank & predicts & rows["correct"].isna() & (said | ~mostly_silent)
    if failed.any():
        log.warning(
            "%d rows have no prediction, first in %s. A label will make them wrong. If those "
            "items were never put to the expert, remove their rows.",
            *(failed.sum(), trials.place(int(failed.argmax()))),
        )
        rows.loc[failed, ["prediction", "answered"]] = NO_PREDICTION, True


def _plain_rows(trials: Trials, names: list[str]) -> pd.DataFrame:
    rows = trials.frame.filter(names).reset_index(drop=True)
    return rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))


def _decisions(trials: Trials, experts: pd.Series) -> dict[str, pd.Series]:
    """The columns that a gateway's journal has beside the trials, where a file has them too."""
    found = {}
    for name in ("selected", "abstained", "p_correct"):
        if not (column := _column(trials, name)):
            continue
        texts = trials.texts(column).reset_index(drop=True)
        values = cells.convert(texts, cells.number if name == "p_correct" else cells.truth)
        if name == "selected" and values.isna().all() and (texts == experts).any():
            values = (texts == experts).astype(float)  # it names the expert
        unread = ~values.between(0, 1) & ~cells.convert(texts, cells.is_missing)
        if unread.any():
            row = int(unread.argmax())
            cell = texts[row][:40]
            log.warning("%s: %s is %r, so it is not used.", trials.place(row), column, cell)
        else:
            found[name] = values == 1 if name == "selected" else values
    return found


def _column(trials: Trials, name: str) -> str | None:
    columns = [*trials.other_columns, trials.roles.get("confidence", "")]
    return next((column for column in columns if column_key(column) == column_key(name)), None)


def _with_items(rows: pd.DataFrame, trials: Trials) -> pd.DataFrame:
    unnamed = rows["item"].isna()
    if unnamed.all():
        raise MetasenseError(f"{trials.title} has no row with an item.")
    if unnamed.any():
        log.warning(
            "Left out %d of %d rows without an item, first in %s.",
            *(unnamed.sum(), len(rows), trials.place(int(unnamed.argmax()))),
        )
    return rows[~unnamed]
