"""The streams that the `images` or the `tables` stage drew."""

import json
from pathlib import Path

from metasense.datasets.image_set import ImageSet
from metasense.datasets.table_streams import load_table_stream
from metasense.experts.streams import LabelledStream, stream_of_table, streams_of_images
from metasense.pipeline import paths
from metasense.pipeline.params import Params


def streams_folder(params: Params) -> Path:
    return paths.TABLES if params.tables.streams else paths.IMAGES


def load_streams(params: Params) -> dict[str, LabelledStream]:
    if not params.tables.streams:
        return streams_of_images(ImageSet.load(paths.IMAGES))
    return {
        name: stream_of_table(name, load_table_stream(paths.TABLES, name))
        for name in params.tables.streams
    }


def warnings_of(params: Params, stream: str) -> list[str]:
    """What a reader of the results should know of how the stream was drawn."""
    if params.tables.streams:
        return load_table_stream(paths.TABLES, stream).warnings
    if corrupt := list(json.loads((paths.IMAGES / "left_out.json").read_bytes())):
        return [f"{len(corrupt)} corrupt images were left out, such as {corrupt[0]}."]
    return []
