"""Where images come from: the built-in sets, a folder for each class, or a Hub data set."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from metasense.datasets.data_files import DataFile
from metasense.datasets.image_settings import ImageDraw
from metasense.errors import MetasenseError, first_line
from metasense.files import visible_files
from metasense.trials import cells

CIFAR10_CLASSES = [
    "airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck",
]  # fmt: skip
PACS_CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]
_SPLIT_NAMES = {"train", "test", "val", "valid", "validation"}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImageSource:
    title: str
    classes: list[str]
    # Indexed by item: label, domain, and in `image` what `read_image` turns into a file's bytes.
    pool: pd.DataFrame
    read_image: Callable[[Any], bytes] = bytes


def built_in(file: DataFile, image_column: str, classes: list[str], *others: str) -> ImageSource:
    """A public data set in its Hub schema. `others` are further columns to read."""
    frame = file.read([image_column, "label", *others]).to_pandas()
    labels = frame["label"].map(dict(enumerate(classes)))
    images = frame[image_column].map(_bytes_in)
    for column, cause in ((labels, f"a label from 0 to {len(classes) - 1}"), (images, "an image")):
        if column.isna().any():
            raise MetasenseError(
                f"{file.locate()}, row {column.isna().argmax() + 1} lacks {cause}."
            )
    frame = frame.assign(image=images, label=labels, domain=frame.get("domain", file.folder))
    pool = frame[["domain", "image", "label"]]
    return ImageSource(
        str(file), classes, pool.rename(lambda row: f"{file.folder}/{file.split}/{row}")
    )


def _bytes_in(cell: object) -> bytes | None:
    return cell.get("bytes") if isinstance(cell, dict) else None


def from_folder(name: str, folder: Path) -> ImageSource:
    """`folder` holds a folder of images for each class."""
    if not folder.is_dir():
        raise MetasenseError(f"There is no folder {folder}.")
    formats = Image.registered_extensions()
    suffixes = {suffix for suffix, kind in formats.items() if kind in Image.OPEN}
    files = [file.relative_to(folder) for file in visible_files(folder)]
    used = [file for file in files if file.suffix.lower() in suffixes and len(file.parts) > 1]
    if others := sorted(set(files) - set(used)):
        log.warning(
            "%d files in %s are not images in a class's folder, such as %s. They are left out.",
            len(others),
            folder,
            others[0],
        )
    labels = [cells.name(file.parts[0]) for file in used]
    if len(set(labels)) < 2:
        raise MetasenseError(f"{folder} needs a folder of images for each of two or more classes.")
    if {label.lower() for label in labels} <= _SPLIT_NAMES:
        largest = max(set(labels), key=labels.count)
        raise MetasenseError(
            f"{folder} holds splits. Name one with a folder for each class, such as "
            f"{folder / largest}."
        )
    # A file's name need not be valid Unicode, but an item's must.
    items = [f"{name}/{file}".encode(errors="backslashreplace").decode() for file in used]
    paths = [folder / file for file in used]
    pool = pd.DataFrame({"domain": name, "image": paths, "label": labels}, index=items)
    return ImageSource(str(folder), cells.in_order(set(labels)), pool, Path.read_bytes)


def from_hub(draw: ImageDraw) -> ImageSource:
    """A data set on the Hugging Face Hub, or a local one in its layout."""
    import datasets

    title = f"{draw.hub}, split {draw.split}"
    repo, _, revision = str(draw.hub).partition("@")
    try:
        rows = datasets.load_dataset(repo, draw.config, split=draw.split, revision=revision or None)
    except Exception as error:  # it raises HTTP, OS, Arrow and value errors alike
        raise MetasenseError(f"Data set {title} did not load: {first_line(error)}.") from error
    for key, column in (("image_column", draw.image_column), ("label_column", draw.label_column)):
        if column not in rows.column_names:
            raise MetasenseError(
                f"{title} has no column {column}. Set {key} to one of {rows.column_names}."
            )
    if not isinstance(rows.features[draw.image_column], datasets.Image):
        raise MetasenseError(f"{title}: {draw.image_column} holds no images. Set image_column.")
    labels = rows.select_columns(draw.label_column).to_pandas()[draw.label_column]
    if names := getattr(rows.features[draw.label_column], "names", None):
        labels = labels.map(dict(enumerate(names)))
    if labels.isna().any():
        log.warning("%d rows of %s have no label, and are left out.", labels.isna().sum(), title)
    labels = labels.dropna().map(cells.name)
    if labels.nunique() < 2:
        raise MetasenseError(f"{title} needs labels of two or more classes in {draw.label_column}.")
    images = rows.cast_column(draw.image_column, datasets.Image(decode=False))

    def read_image(row: int) -> bytes:
        cell = images[int(row)][draw.image_column] or {}
        if cell.get("path") and not cell["bytes"]:
            return Path(cell["path"]).read_bytes()
        return cell.get("bytes") or b""

    pool = pd.DataFrame({"domain": draw.source, "image": labels.index, "label": labels})
    classes = cells.in_order(labels.unique())
    return ImageSource(title, classes, pool.rename(lambda row: f"{draw.source}/{row}"), read_image)
