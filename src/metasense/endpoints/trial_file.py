"""Write collected trials in the format that the file's suffix names."""

import json
import re
from pathlib import Path

import pandas as pd

from metasense.errors import MetasenseError
from metasense.files import atomic, write_text
from metasense.trials.formats.files import file_and_sheet

_SUFFIXES = (".parquet", ".csv", ".jsonl")
_FORMULA = re.compile(r"(?![+-]?[\d.]+$)[=+\-@\t\r]")


def check_trial_file(out: Path, source: Path | None) -> None:
    """Before any call, so that a bad path costs nothing."""
    if out.is_dir() or out.suffix.lower() not in _SUFFIXES:
        raise MetasenseError(f"{out} must be a file that ends in {', '.join(_SUFFIXES)}.")
    if source and out.resolve() == file_and_sheet(source)[0].resolve():
        raise MetasenseError(f"The results would replace {out}. Write them elsewhere.")
    out.parent.mkdir(parents=True, exist_ok=True)


def write_trial_file(trials: pd.DataFrame, out: Path) -> None:
    suffix = out.suffix.lower()
    if suffix == ".parquet":
        with atomic(out) as draft:
            trials.to_parquet(draft, index=False)
        return
    # As objects, whole numbers stay whole beside a gap.
    cells = trials.astype(object).where(trials.notna(), None)
    if suffix == ".csv":
        rows = [[_for_spreadsheets(cell) for cell in row] for row in cells.to_numpy()]
        guarded = pd.DataFrame(rows, columns=cells.columns, dtype=object)
        write_text(out, guarded.to_csv(index=False, lineterminator="\r\n"))
    else:
        # pandas would round a confidence of 1 - 1e-16 to 1.
        lines = [json.dumps(row, ensure_ascii=False) for row in cells.to_dict("records")]
        write_text(out, "\n".join(lines) + "\n")


def _for_spreadsheets(cell: object) -> object:
    """A quote goes before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str):
        return cell
    text = cell.replace("\0", "")
    return f"'{text}" if _FORMULA.match(text) else text
