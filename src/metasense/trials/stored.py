"""The trial table's schema and its stored form, Parquet with a versioned header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metasense.errors import MetasenseError, first_line
from metasense.files import atomic

FORMAT_VERSION = 1
REQUIRED_COLUMNS = ("item", "expert", "confidence", "correct")
_HEADER = b"metasense.trials"


@dataclass(frozen=True)
class StoredTrials:
    frame: pd.DataFrame
    confidence_kind: Literal["probability", "rating"] = "probability"
    classes: tuple[str, ...] = ()  # names the entries of the `probabilities` column
    has_gaps: bool = False  # whether a trial may lack its confidence, which is otherwise a fault

    def __post_init__(self) -> None:
        frame = self.frame
        if missing := [column for column in REQUIRED_COLUMNS if column not in frame]:
            raise MetasenseError(f"the trial table has no column {', '.join(missing)}")
        if frame["correct"].dtype != bool:
            raise MetasenseError("column correct must be true or false in every row")
        self._reject(frame.duplicated(["item", "expert"]), "repeats an item and expert")
        is_rated = frame["confidence"].notna() | (not self.has_gaps)
        for column in frame.columns.intersection(["confidence", "score"]):
            self._reject(is_rated & ~np.isfinite(frame[column]), f"has no finite {column}")
        if self.confidence_kind == "probability":
            is_outside = is_rated & ~frame["confidence"].between(0, 1)
            self._reject(is_outside, "has a confidence outside 0 to 1")

    def _reject(self, bad: pd.Series, cause: str) -> None:
        if bad.any():
            row = int(np.argmax(bad.to_numpy()))
            item, expert = self.frame.iloc[row][["item", "expert"]]
            raise MetasenseError(f"row {row + 1} (item {item}, expert {expert}) {cause}")


def write_stored(table: StoredTrials, path: Path) -> None:
    header = {
        "format": FORMAT_VERSION,
        "confidence_kind": table.confidence_kind,
        "classes": table.classes,
        "has_gaps": table.has_gaps,
    }
    arrow = pa.Table.from_pandas(table.frame, preserve_index=False)
    with atomic(path) as draft:
        pq.write_table(arrow.replace_schema_metadata({_HEADER: json.dumps(header)}), draft)


def read_stored(path: Path) -> StoredTrials:
    if not path.exists():
        raise FileNotFoundError(path)
    try:
        arrow = pq.read_table(path)
    except (OSError, pa.ArrowException) as error:
        raise MetasenseError(f"{path} is not readable Parquet: {first_line(error)}.") from error
    if not (header := stored_header(arrow.schema, path)):
        raise MetasenseError(f"{path} is not a trial table that metasense wrote.")
    try:
        return StoredTrials(
            arrow.to_pandas(),
            header["confidence_kind"],
            tuple(header["classes"]),
            header.get("has_gaps", False),
        )
    except MetasenseError as error:
        raise MetasenseError(f"{path}: {error}.") from error


def stored_header(schema: pa.Schema, path: Path) -> dict[str, Any]:
    """Empty for Parquet that metasense did not write."""
    header = json.loads((schema.metadata or {}).get(_HEADER, "{}"))
    if header and header["format"] > FORMAT_VERSION:
        raise MetasenseError(f"{path} has trial format {header['format']}. Upgrade metasense.")
    return header
