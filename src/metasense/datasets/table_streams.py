"""Draw streams of rows, texts or questions from users' files, and keep them for the experts."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from metasense.datasets.probe_draws import with_every_class_first
from metasense.datasets.question_settings import QuestionSettings, SourceSettings
from metasense.datasets.question_splits import build_questions
from metasense.datasets.seeds import rng_for
from metasense.datasets.table_file import (
    column_named,
    labels_of,
    read_columns,
    text_of,
    unlabelled_rows,
    values_of,
)
from metasense.datasets.table_settings import TableSettings, TableStreamSettings
from metasense.errors import MetasenseError
from metasense.files import atomic, write_text
from metasense.trials import cells

FORMAT_VERSION = 1
_HARMLESS_SHARE_OF_REPEATS = 0.01


@dataclass(frozen=True)
class TableStream:
    """Each entry of `items` and `probe_items` has an `item`, a `content` and a `label`.

    The content is a text, a row by column, or the fields of a `Question`, which has no label.
    """

    classes: list[str]
    items: list[dict[str, Any]]
    probe_items: list[dict[str, Any]] = field(default_factory=list)
    numeric: dict[str, bool] = field(default_factory=dict)  # for each column of a row
    warnings: list[str] = field(default_factory=list)


def build_table_streams(settings: TableSettings) -> dict[str, TableStream]:
    streams = {}
    for name, stream in settings.streams.items():
        build = _of_questions if stream.questions else _of_table
        try:
            streams[name] = build(name, stream, settings.seed)
        except MetasenseError as error:
            raise MetasenseError(f"tables.streams.{name}: {error}") from error
    return streams


def save_table_streams(streams: dict[str, TableStream], folder: Path) -> None:
    with atomic(folder) as draft:
        for name, stream in streams.items():
            saved = {"format": FORMAT_VERSION, **vars(stream)}
            write_text(draft / f"{name}.json", json.dumps(saved, allow_nan=False))


def load_table_stream(folder: Path, name: str) -> TableStream:
    saved = json.loads((folder / f"{name}.json").read_bytes())
    del saved["format"]
    return TableStream(**saved)


def _of_questions(name: str, settings: TableStreamSettings, seed: int) -> TableStream:
    # No expert learns from questions, so a stream is drawn as a test split is.
    source = SourceSettings(file=settings.questions, test=settings.items)
    drawn = build_questions(QuestionSettings.model_construct(seed=seed, sources={name: source}))
    items = [{"item": question.item, "content": asdict(question)} for question in drawn]
    return TableStream(classes=[], items=items)


def _of_table(name: str, settings: TableStreamSettings, seed: int) -> TableStream:
    path = Path(str(settings.file))
    frame = read_columns(path)
    label_column = column_named(str(settings.label), frame, path)
    labels = labels_of(frame[label_column], path, settings.extra_classes)
    ids = _ids(frame, settings, path)
    inputs = _inputs(frame.drop(columns=label_column), settings, path)
    warnings = list(filter(None, [unlabelled_rows(frame[label_column], labels, path)]))
    is_empty = labels.notna() & inputs.isna().all(axis=1)
    if is_empty.any():
        warnings.append(
            f"Left out {is_empty.sum():,} rows of {path} with nothing for the experts to read, "
            f"first row {is_empty.idxmax()}."
        )
    labels = labels[~is_empty].dropna()
    if labels.nunique() < 2:
        raise MetasenseError(f"{path} needs two or more classes in {label_column}.")
    for_probe, in_stream = _draw(labels, settings, rng_for(seed, name), path)
    # An expert that has learned a row with its label would look surer and better than it is.
    is_repeat = _rows_among(inputs.loc[in_stream], inputs.loc[for_probe])
    if is_repeat.mean() > _HARMLESS_SHARE_OF_REPEATS:
        warnings.append(
            f"{is_repeat.sum():,} of {len(in_stream):,} items repeat a row that experts learn "
            f"from, first row {is_repeat.idxmax()} of {path}. Unless new items will repeat as "
            "often, the results are too good: remove the copies."
        )
    inputs_as_json = inputs.astype(object).where(inputs.notna(), None)

    def entries(rows: pd.Index) -> list[dict[str, Any]]:
        own = inputs_as_json.loc[rows]
        contents = own.iloc[:, 0].tolist() if settings.text else own.to_dict("records")
        return [
            {"item": f"{name}/{ids[row]}", "content": content, "label": label}
            for row, content, label in zip(rows, contents, labels[rows], strict=True)
        ]

    return TableStream(
        classes=cells.in_order(labels.unique()),
        items=entries(in_stream),
        probe_items=entries(for_probe),
        numeric={} if settings.text else (inputs.dtypes == np.float64).to_dict(),
        warnings=warnings,
    )


def _ids(frame: pd.DataFrame, settings: TableStreamSettings, path: Path) -> pd.Series:
    by_number = frame.index.to_series().map("row-{}".format)
    if not settings.id:
        return by_number
    ids = cells.convert(frame[column_named(settings.id, frame, path)], text_of).fillna(by_number)
    if (is_repeat := ids.duplicated()).any():
        raise MetasenseError(f"{path}, row {is_repeat.idxmax()} repeats an earlier {settings.id}.")
    return ids


def _inputs(frame: pd.DataFrame, settings: TableStreamSettings, path: Path) -> pd.DataFrame:
    """The columns that experts see."""
    if settings.text:
        column = frame[column_named(settings.text, frame, path)]
        return cells.convert(column, text_of).astype(object).to_frame()
    hidden = [*settings.ignore, settings.id] if settings.id else settings.ignore
    ignored = [column_named(name, frame, path) for name in hidden]
    used = [name for name in frame if name not in ignored]
    if not used:
        raise MetasenseError(f"{path} has no column left for the experts to read.")
    return pd.DataFrame({name: values_of(frame[name], path) for name in used})


def _draw(
    labels: pd.Series, settings: TableStreamSettings, rng: np.random.Generator, path: Path
) -> tuple[pd.Index, pd.Index]:
    """The rows that experts learn from, and those of the stream."""
    if settings.order == "shuffled":
        labels = labels.iloc[rng.permutation(len(labels))]
        labels = labels.iloc[with_every_class_first(labels, settings.probe)]
    wanted = settings.probe + (settings.length or 1)
    if wanted > len(labels):
        raise MetasenseError(
            f"`probe` and `items` take {wanted:,} rows, and {path} has {len(labels):,}."
        )
    return labels.index[: settings.probe], labels.index[settings.probe :][: settings.length]


def _rows_among(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    own, theirs = (pd.util.hash_pandas_object(frame, index=False) for frame in (rows, others))
    return own.isin(theirs)
