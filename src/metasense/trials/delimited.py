"""Read delimited text as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from metasense.errors import MetasenseError, first_line

_DELIMITERS = ",\t;| "
_MOST_TITLE_LINES = 30
_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


def decode(raw: bytes, path: Path) -> str:
    marked = [encoding for mark, encoding in _MARKS.items() if raw.startswith(mark)]
    if not marked and b"\0" in raw[:2]:
        marked = ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            if "\0" not in (text := raw.decode(encoding)):
                return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
        except UnicodeDecodeError:
            continue
    raise MetasenseError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")


def column_key(name: object) -> str:
    """Column names match whatever their case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def read_delimited(text: str, path: Path, header_keys: Collection[str]) -> pd.DataFrame:
    """Every cell as text, indexed by row as a spreadsheet counts them.

    The header is the first line that names one of `header_keys` beside another column.
    """
    skipped, delimiter = _find_header(text, path, header_keys)
    source = io.StringIO(text)
    for _ in range(skipped):
        source.readline()
    try:
        cells = pd.read_csv(
            source,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != "\t",
        )
    except pd.errors.ParserError as error:
        cause = first_line(error).rpartition("error: ")[2]
        cause = re.sub(r"(?<=line )\d+|(?<=row )\d+", lambda n: str(int(n[0]) + skipped), cause)
        raise MetasenseError(f"{path}: {cause}. Check that row's quotes and delimiters.") from error
    cells = cells.fillna("").set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(cells)))
    header, rows = cells.iloc[0], cells.iloc[1:]
    # Files that were joined end to end repeat their header.
    rows = rows[(rows != "").any(axis=1) & (rows != header).any(axis=1)]
    return rows.set_axis(header.str.strip().tolist(), axis=1)


def _find_header(text: str, path: Path, header_keys: Collection[str]) -> tuple[int, str]:
    lines = list(itertools.islice(io.StringIO(text[:100_000]), _MOST_TITLE_LINES))
    # Spaces come last, since a title may well have the word "confidence" in it.
    for delimiters in (_DELIMITERS[:-1], _DELIMITERS[-1]):
        for (number, line), delimiter in itertools.product(enumerate(lines), delimiters):
            cells = next(csv.reader([line.strip("\n")], delimiter=delimiter, skipinitialspace=True))
            keys = [key for cell in cells if (key := column_key(cell))]
            if len(keys) > 1 and any(key in header_keys for key in keys):
                return number, delimiter
    start = next((line.strip()[:80] for line in lines if line.strip()), None)
    raise MetasenseError(
        f"{path} has no header with a confidence column; it starts with {start!r}. "
        "Name that column with --column confidence=NAME."
        if start
        else f"{path} is empty."
    )
