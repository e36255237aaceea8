"""Draw streams, and the probe images kept apart from them, from the image sources."""

import logging
from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from metasense.datasets import digits, image_sources
from metasense.datasets.data_files import DataFile
from metasense.datasets.image_set import UNREADABLE, ImageSet, ImageStream, open_upright_rgb
from metasense.datasets.image_settings import ImageDraw, ImageSettings
from metasense.datasets.image_sources import CIFAR10_CLASSES, PACS_CLASSES, ImageSource
from metasense.datasets.probe_draws import with_every_class_first
from metasense.datasets.seeds import rng_for
from metasense.errors import MetasenseError, first_line

PACS_DOMAINS = ["photo", "art_painting", "cartoon", "sketch"]
_CIFAR10_TRAIN = DataFile("cifar10", "train")
_CIFAR10_TEST = DataFile("cifar10", "test")
_PACS = DataFile("pacs", "train")
_FILES = {"cifar10": [_CIFAR10_TRAIN, _CIFAR10_TEST], "pacs": [_PACS]}
_MOST_NAMED = 10
log = logging.getLogger(__name__)


class _DrawnImages(NamedTuple):
    classes: list[str]
    in_stream: pd.DataFrame  # in order of domain
    for_probe: pd.DataFrame


def build_image_set(settings: ImageSettings, decode_only: Container[str] | None = None) -> ImageSet:
    """Each drawn image is decoded, so that a corrupt one can be left out.

    With `decode_only`, the images that it does not name are taken to be sound.
    """
    sampler = _ImageSampler(settings.seed, decode_only)
    frames: list[pd.DataFrame] = []
    streams = {}
    for name, stream in settings.streams.items():
        try:
            draws = [sampler.draw(draw) for draw in stream.draws]
        except MetasenseError as error:
            raise MetasenseError(f"images.streams.{name}: {error}") from error
        items = [item for drawn in draws for item in drawn.in_stream.index]
        if stream.order == "shuffled":
            rng_for(settings.seed, "order").shuffle(items)
        streams[name] = ImageStream(
            classes=list(dict.fromkeys(label for drawn in draws for label in drawn.classes)),
            items=items,
            probe_items=[item for drawn in draws for item in drawn.for_probe.index],
        )
        frames += [drawn.in_stream for drawn in draws]
        frames += [drawn.for_probe for drawn in draws if len(drawn.for_probe)]
    if corrupt := list(sampler.left_out):
        named = ", ".join(corrupt[:_MOST_NAMED]) + (", …" if len(corrupt) > _MOST_NAMED else "")
        log.warning("%d images are corrupt, and left out for all experts: %s", len(corrupt), named)
    pool = pd.concat(frames).rename_axis("item")
    return ImageSet(pool[~pool.index.duplicated()], streams, sampler.left_out)


def image_files(settings: ImageSettings) -> list[DataFile]:
    """The files of the public data sets that the streams draw from."""
    sources = dict.fromkeys(draw.source for draw in settings.draws())
    return [file for source in sources for file in _FILES.get(source, [])]


class _ImageSampler:
    def __init__(self, seed: int, decode_only: Container[str] | None) -> None:
        self.seed = seed
        self.decode_only = decode_only
        self.left_out: dict[str, str] = {}

    def draw(self, draw: ImageDraw) -> _DrawnImages:
        built_in = {"digits": self._digits, "cifar10": self._cifar10, "pacs": self._pacs}
        return built_in.get(draw.source, self._own)(draw)

    def _digits(self, draw: ImageDraw) -> _DrawnImages:
        pool = self._shuffled(digits.clean_digits(), "digits")
        for_probe = _first(pool, draw.probe, "digits")
        in_stream = _first(pool.iloc[draw.probe :], draw.items, "digits beside the probe's")
        # Two streams may drift the same digit differently, so its id must say how.
        in_stream = in_stream.rename(index=lambda item: f"{item}/{draw.probe}-{draw.items}")
        rng = rng_for(self.seed, "drift")
        return _DrawnImages(
            digits.CLASSES,
            in_stream=digits.drifted(in_stream, digits.DOMAINS, rng),
            for_probe=digits.drifted(for_probe, ["clean"], rng),
        )

    def _cifar10(self, draw: ImageDraw) -> _DrawnImages:
        def sample(file: DataFile, count: int | Literal["all"]) -> pd.DataFrame:
            source = image_sources.built_in(file, "img", CIFAR10_CLASSES)
            return self._take(source, self._shuffled(source.pool, str(file)), count)

        return _DrawnImages(
            CIFAR10_CLASSES,
            in_stream=sample(_CIFAR10_TEST, draw.items),
            for_probe=sample(_CIFAR10_TRAIN, draw.probe),
        )

    def _pacs(self, draw: ImageDraw) -> _DrawnImages:
        """Probes see photos only, so the other three domains are a real shift."""
        source = image_sources.built_in(_PACS, "image", PACS_CLASSES, "domain")
        pool = self._shuffled(source.pool, str(_PACS))
        if unknown := set(pool["domain"]) - set(PACS_DOMAINS):
            raise MetasenseError(f"{_PACS.locate()} has the unknown domain {unknown.pop()!r}.")
        photos = replace(source, title=f"the photos of {_PACS}")
        for_probe = self._take(photos, pool[pool["domain"] == "photo"], draw.probe)
        in_stream = self._take(source, pool.drop(for_probe.index), draw.items)
        domain_numbers = in_stream["domain"].map(PACS_DOMAINS.index).to_numpy()
        by_domain = in_stream.iloc[np.argsort(domain_numbers, kind="stable")]
        return _DrawnImages(PACS_CLASSES, by_domain, for_probe)

    def _own(self, draw: ImageDraw) -> _DrawnImages:
        if draw.folder:
            source = image_sources.from_folder(draw.source, Path(draw.folder))
        else:
            source = image_sources.from_hub(draw)
        pool = self._shuffled(source.pool, draw.source)
        pool = pool.iloc[with_every_class_first(pool["label"], draw.probe)]
        for_probe = self._take(source, pool, draw.probe)
        in_stream = self._take(source, pool.drop(for_probe.index), draw.items)
        return _DrawnImages(source.classes, in_stream, for_probe)

    def _take(
        self, source: ImageSource, pool: pd.DataFrame, count: int | Literal["all"]
    ) -> pd.DataFrame:
        """The first images that open, with their bytes."""
        images: dict[str, bytes] = {}
        for item, stored in pool["image"].items():
            if len(images) == count:
                break
            try:
                encoded = source.read_image(stored)
                if self.decode_only is None or item in self.decode_only:
                    open_upright_rgb(encoded)
                images[item] = encoded
            except UNREADABLE as error:
                # PIL ends with the buffer's address, which differs in every run.
                self.left_out[item] = first_line(error).partition(" <_io.")[0]
        taken = pool.loc[list(images)].assign(image=list(images.values()))
        return _first(taken, count, f"left in {source.title}")

    def _shuffled(self, pool: pd.DataFrame, purpose: str) -> pd.DataFrame:
        return pool.iloc[rng_for(self.seed, purpose).permutation(len(pool))]


def _first(pool: pd.DataFrame, count: int | Literal["all"], what: str) -> pd.DataFrame:
    wanted = max(len(pool), 1) if count == "all" else count
    if wanted > len(pool):
        raise MetasenseError(f"{wanted} images are wanted, but there are only {len(pool)} {what}.")
    return pool.iloc[:wanted]
