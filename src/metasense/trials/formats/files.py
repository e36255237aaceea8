"""Read a table from a file, whose content tells its format."""

import io
import itertools
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from metasense.errors import MetasenseError, first_line
from metasense.trials.formats import arrays, harness, inspect_ai, matlab, openai, statistics
from metasense.trials.formats.delimited import read_delimited
from metasense.trials.formats.header import Header
from metasense.trials.formats.json_rows import as_frame, is_json, json_objects, rows_in
from metasense.trials.formats.limits import MOST, check_size
from metasense.trials.formats.text import as_utf8
from metasense.trials.raw import RawTable
from metasense.trials.stored import stored_header

_PARQUET = b"PAR1"
_ZIP = b"PK\3\4"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def file_and_sheet(path: Path) -> tuple[Path, str | None]:
    """A sheet is named as in `answers.xlsx#Sheet 2`, and so is a data frame in an R workspace."""
    form = r"(?i)(.+\.(?:xls[xm]|rdata|rda))#(.+)"
    named = None if path.exists() else re.fullmatch(form, str(path))
    return (Path(named[1]), named[2]) if named else (path, None)


def read_table(path: Path, header: Header, encoding: str | None = None) -> pd.DataFrame:
    """The file's cells, indexed by row as a spreadsheet or an editor counts them."""
    return read_file(path, header, encoding).frame


def read_file(named: Path, header: Header, encoding: str | None = None) -> RawTable:
    """The file's cells, with what its format says of them. No column has a role yet."""
    path, sheet = file_and_sheet(named)
    content = _bytes_of(path)
    read = _read_binary(content, path, header, sheet)
    if read is None:
        content = _without_wrapping(as_utf8(content, path, encoding))
        read = (_read_json if is_json(content) else read_delimited)(content, path, header)
    return read if isinstance(read, RawTable) else RawTable(str(named), read, {})


def numbered(frame: pd.DataFrame) -> pd.DataFrame:
    """Named indexes become columns, and the levels of a pivot's columns one name."""
    if isinstance(frame.columns, pd.MultiIndex):
        names = ["_".join(filter(None, map(str, levels))) for levels in frame]
        frame = frame.set_axis(names, axis=1)
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _bytes_of(path: Path) -> bytes:
    try:
        check_size(path, bytes=path.stat().st_size)
        # A pipe has no size, and may have no end.
        with path.open("rb") as file:
            raw = file.read() if path.is_file() else file.read(MOST["bytes"] + 1)
    except OSError as error:
        raise MetasenseError(f"{path}: {error.strerror}.") from error
    check_size(path, bytes=len(raw))
    return raw


def _read_binary(
    raw: bytes, path: Path, header: Header, sheet: str | None
) -> RawTable | pd.DataFrame | None:
    """None for a file in none of the binary formats."""
    if raw.startswith(_PARQUET):
        return _read_parquet(raw, path)
    if raw.startswith((_ZIP, _OLD_EXCEL)):
        return _read_archive(raw, path, header, sheet)
    if arrays.is_npy(raw):
        return arrays.read_npy(raw, path)
    if matlab.is_mat(raw):
        return matlab.read_mat(raw, path)
    if statistics.is_spss(raw):
        frame, notes = statistics.read_spss(raw, path)
        return RawTable(str(path), numbered(frame), {}, notes=tuple(notes))
    if statistics.is_r(path):
        return numbered(statistics.read_r(raw, path, header, sheet))
    return None


def _read_archive(
    raw: bytes, path: Path, header: Header, sheet: str | None
) -> RawTable | pd.DataFrame:
    members = []
    with suppress(zipfile.BadZipFile, NotImplementedError):  # the reader below says what is wrong
        members = zipfile.ZipFile(io.BytesIO(raw)).infolist()
    check_size(path, bytes=sum(member.file_size for member in members))
    names = [member.filename for member in members]
    if path.suffix == ".eval" or inspect_ai.is_archive(names):
        return inspect_ai.read_archive(raw, path)
    if path.suffix == ".npz" or (names and all(name.endswith(".npy") for name in names)):
        return arrays.read_npz(raw, path)
    if any(name.endswith(".pkl") for name in names):
        raise MetasenseError(f"{path} holds pickles, which can run code. Save its arrays as .npz.")
    # openpyxl is slow to import.
    from metasense.trials.formats.workbooks import read_workbook

    return read_workbook(raw, path, header, sheet)


def _read_json(text: bytes, path: Path, header: Header) -> RawTable | pd.DataFrame:
    objects = json_objects(text, path)
    opening = list(itertools.islice(objects, openai.ROWS_TO_TELL))
    rows = itertools.chain(opening, objects)
    first = opening[0][1]
    if harness.is_sample(first):
        return harness.read_log(rows, path)
    if inspect_ai.is_log(first):
        return inspect_ai.read_log(first, first.get("samples") or [], path)
    has_replies = any(openai.is_reply(row) for _, row in opening)
    if has_replies and header.grades_replies and header.names[0] not in first:
        return openai.read_replies(rows, path)
    return as_frame(enumerate(rows_in(first, header), 1) if len(opening) == 1 else rows, path)


def _without_wrapping(text: bytes) -> bytes:
    """Opening comments and a Markdown fence go, and lines keep their numbers."""
    if opening := re.match(rb"(?:(?:```|//).*\n)+", text):
        body = text[opening.end() :].rstrip().removesuffix(b"```")
        text = b"\n" * opening[0].count(b"\n") + body
    return text


def _read_parquet(raw: bytes, path: Path) -> RawTable:
    try:
        sizes = pq.read_metadata(pa.BufferReader(raw))
        rows, columns = sizes.num_rows, sizes.num_columns
        check_size(path, rows=rows, columns=columns, cells=rows * columns)
        stored = stored_header(pq.read_schema(pa.BufferReader(raw)), path)
        frame = numbered(pd.read_parquet(pa.BufferReader(raw)))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise MetasenseError(f"{path} is not readable Parquet: {first_line(error)}.") from error
    classes = tuple(stored.get("classes", ()))
    return RawTable(str(path), frame, {}, classes, scale=stored.get("confidence_kind"))
