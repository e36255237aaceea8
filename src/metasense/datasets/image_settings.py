"""The `images` section of the params."""

from typing import Literal, Self

from pydantic import Field, model_validator

from metasense.settings import Name, Seed, Settings

ImageSource = Literal["digits", "cifar10", "pacs"]


class ImageDraw(Settings):
    source: ImageSource
    items: int = Field(ge=1)
    probe: int = Field(ge=0)  # further images, never in the stream, that linear probes learn from


class StreamSettings(Settings):
    order: Literal["by_domain", "shuffled"]
    draws: list[ImageDraw] = Field(min_length=1)

    @property
    def length(self) -> int:
        return sum(draw.items for draw in self.draws)

    @model_validator(mode="after")
    def _one_draw_from_each_source(self) -> Self:
        if len({draw.source for draw in self.draws}) < len(self.draws):
            raise ValueError("a source may be drawn from only once")
        return self


class ImageSettings(Settings):
    seed: Seed = 0
    streams: dict[Name, StreamSettings] = Field(min_length=1)
