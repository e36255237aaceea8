"""Draw streams, and the probe images kept apart from them, from the image sources."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metasense.datasets import digits
from metasense.datasets.image_set import ImageSet, ImageStream
from metasense.datasets.image_settings import ImageDraw, ImageSettings
from metasense.datasets.seeding import rng_for
from metasense.datasets.sources import DataFile
from metasense.errors import MetasenseError

CIFAR10_CLASSES = [
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
]
PACS_CLASSES = ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"]
PACS_DOMAINS = ["photo", "art_painting", "cartoon", "sketch"]
_CIFAR10_TRAIN = DataFile("cifar10", "train")
_CIFAR10_TEST = DataFile("cifar10", "test")
_PACS = DataFile("pacs", "train")

# The stream's images in order of domain, then the probe's.
_Drawn = tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True)
class _Source:
    classes: list[str]
    files: list[DataFile]
    draw: Callable[[ImageDraw, int], _Drawn]


def build_image_set(settings: ImageSettings) -> ImageSet:
    frames: list[pd.DataFrame] = []
    streams = {}
    for name, stream in settings.streams.items():
        try:
            drawn = [_SOURCES[draw.source].draw(draw, settings.seed) for draw in stream.draws]
        except MetasenseError as error:
            raise MetasenseError(f"images.streams.{name}: {error}") from error
        items = [item for in_stream, _ in drawn for item in in_stream.index]
        if stream.order == "shuffled":
            rng_for(settings.seed, "order").shuffle(items)
        classes = [label for draw in stream.draws for label in _SOURCES[draw.source].classes]
        streams[name] = ImageStream(
            classes=list(dict.fromkeys(classes)),
            items=items,
            probe_items=[item for _, for_probe in drawn for item in for_probe.index],
        )
        frames += [frame for pair in drawn for frame in pair]
    pool = pd.concat(frames).rename_axis("item")
    return ImageSet(pool[~pool.index.duplicated()], streams)


def image_files(settings: ImageSettings) -> list[DataFile]:
    sources = [draw.source for stream in settings.streams.values() for draw in stream.draws]
    return [file for source in dict.fromkeys(sources) for file in _SOURCES[source].files]


def _draw_digits(draw: ImageDraw, seed: int) -> _Drawn:
    pool = _shuffled(digits.clean_digits(), seed, "digits")
    for_probe = _take(pool, draw.probe, "digits")
    in_stream = _take(pool.iloc[draw.probe :], draw.items, "digits beside the probe's")
    # Two streams may drift the same digit differently, so its id must say how.
    in_stream = in_stream.rename(index=lambda item: f"{item}/{draw.probe}-{draw.items}")
    rng = rng_for(seed, "drift")
    return (
        digits.drifted(in_stream, digits.DOMAINS, rng),
        digits.drifted(for_probe, digits.DOMAINS[:1], rng),
    )


def _draw_cifar10(draw: ImageDraw, seed: int) -> _Drawn:
    def sample(file: DataFile, count: int) -> pd.DataFrame:
        pool = _read(file, "img", CIFAR10_CLASSES).assign(domain="cifar10")
        return _take(_shuffled(pool, seed, str(file)), count, f"images in {file}")

    return sample(_CIFAR10_TEST, draw.items), sample(_CIFAR10_TRAIN, draw.probe)


def _draw_pacs(draw: ImageDraw, seed: int) -> _Drawn:
    """Probes see photos only, so the other three domains are a real shift."""
    pool = _shuffled(_read(_PACS, "image", PACS_CLASSES, "domain"), seed, str(_PACS))
    if unknown := set(pool["domain"]) - set(PACS_DOMAINS):
        raise MetasenseError(f"{_PACS.locate()} has the unknown domain {unknown.pop()!r}.")
    for_probe = _take(pool[pool["domain"] == "photo"], draw.probe, f"photos in {_PACS}")
    in_stream = _take(pool.drop(for_probe.index), draw.items, f"other images in {_PACS}")
    by_domain = np.argsort(in_stream["domain"].map(PACS_DOMAINS.index).to_numpy(), kind="stable")
    return in_stream.iloc[by_domain], for_probe


_SOURCES = {
    "digits": _Source(digits.CLASSES, [], _draw_digits),
    "cifar10": _Source(CIFAR10_CLASSES, [_CIFAR10_TRAIN, _CIFAR10_TEST], _draw_cifar10),
    "pacs": _Source(PACS_CLASSES, [_PACS], _draw_pacs),
}


def _read(file: DataFile, image_column: str, classes: list[str], *others: str) -> pd.DataFrame:
    frame = file.read([image_column, "label", *others]).to_pandas()
    labels = frame["label"].map(dict(enumerate(classes)))
    images = frame[image_column].map(lambda cell: cell.get("bytes") if type(cell) is dict else None)
    for column, cause in ((labels, f"a label from 0 to {len(classes) - 1}"), (images, "an image")):
        if column.isna().any():
            raise MetasenseError(
                f"{file.locate()}, row {column.isna().argmax() + 1} lacks {cause}."
            )
    frame = frame[list(others)].assign(image=images, label=labels)
    return frame.rename(index=lambda row: f"{file.folder}/{file.split}/{row}")


def _take(pool: pd.DataFrame, count: int, what: str) -> pd.DataFrame:
    if count > len(pool):
        raise MetasenseError(f"{count} images are wanted, but there are only {len(pool)} {what}.")
    return pool.iloc[:count]


def _shuffled(pool: pd.DataFrame, seed: int, purpose: str) -> pd.DataFrame:
    return pool.iloc[rng_for(seed, purpose).permutation(len(pool))]
