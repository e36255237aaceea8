"""Read delimited text as people and spreadsheets save it."""

import csv
import io
import itertools
import re
from pathlib import Path

import pandas as pd

from metasense.errors import MetasenseError, first_line

_DELIMITERS = ",\t;| "
_MOST_TITLE_LINES = 30
_ROWS_AT_ONCE = 200_000
_MARKS = {b"\xff\xfe\0\0": "utf-32", b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16"}


def as_utf8(raw: bytes, path: Path) -> bytes:
    """With Unix line ends. Plain ASCII is not copied, since a file may be large."""
    plain = raw if raw.isascii() and b"\0" not in raw else _decode(raw, path).encode()
    return plain.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rstrip(b"\x1a")


def _decode(raw: bytes, path: Path) -> str:
    marked = [encoding for mark, encoding in _MARKS.items() if raw.startswith(mark)]
    if not marked and b"\0" in raw[:2]:
        marked = ["utf-16-be" if raw[0] == 0 else "utf-16-le"]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            if "\0" not in (text := raw.decode(encoding)):
                return text
        except UnicodeDecodeError:
            continue
    raise MetasenseError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV.")


def column_key(name: object) -> str:
    """Column names match whatever their case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", str(name)).casefold()


def read_delimited(text: bytes, path: Path, column: str, hint: str) -> pd.DataFrame:
    """Every cell as text, indexed by row as a spreadsheet counts them.

    The header is the first line that names `column` beside another.
    """
    skipped, delimiter = _find_header(text[:100_000].decode(errors="ignore"), path, column, hint)
    source = io.BytesIO(text)
    for _ in range(skipped):
        source.readline()
    try:
        chunks = pd.read_csv(
            source,
            sep=r"\s+" if delimiter == " " else delimiter,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=delimiter != "\t",
            chunksize=_ROWS_AT_ONCE,
        )
        cells = pd.concat(chunk.fillna("") for chunk in chunks)
    except pd.errors.ParserError as error:
        cause = first_line(error).rpartition("error: ")[2]
        cause = re.sub(r"(?<=line )\d+|(?<=row )\d+", lambda n: str(int(n[0]) + skipped), cause)
        raise MetasenseError(f"{path}: {cause}. Check that row's quotes and delimiters.") from error
    cells = cells.set_axis(pd.RangeIndex(skipped + 1, skipped + 1 + len(cells)))
    header, rows = cells.iloc[0], cells.iloc[1:]
    # Files that were joined end to end repeat their header.
    # Columns are compared one by one, or pandas would copy the header to every row.
    differs = pd.DataFrame({place: rows[place] != name for place, name in header.items()})
    kept = (rows != "").any(axis=1) & differs.any(axis=1)
    return (rows if kept.all() else rows[kept]).set_axis(header.str.strip().tolist(), axis=1)


def _find_header(text: str, path: Path, column: str, hint: str) -> tuple[int, str]:
    lines = list(itertools.islice(io.StringIO(text), _MOST_TITLE_LINES))
    # Spaces come last, since a title may well have the word "confidence" in it.
    for delimiters in (_DELIMITERS[:-1], _DELIMITERS[-1]):
        for (number, line), delimiter in itertools.product(enumerate(lines), delimiters):
            cells = next(csv.reader([line.strip("\n")], delimiter=delimiter, skipinitialspace=True))
            keys = [key for cell in cells if (key := column_key(cell))]
            if len(keys) > 1 and column_key(column) in keys:
                return number, delimiter
    start = next((line.strip()[:80] for line in lines if line.strip()), None)
    raise MetasenseError(
        f"{path} has no header with a {column} column; it starts with {start!r}.{hint}"
        if start
        else f"{path} is empty."
    )
