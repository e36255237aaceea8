"""The `metad` section of the params."""

from typing import Literal

from pydantic import Field

from metasense.settings import Seed, Settings

Backend = Literal["auto", "cpu", "opencl"]


class MetadSettings(Settings):
    backend: Backend = "auto"
    burn_in: int = Field(100, ge=20)
    window: int = Field(100, ge=20)
    update_every: int = Field(50, ge=1)
    earlier_windows: int = Field(4, ge=0, le=4)
    ratings: int = Field(4, ge=2, le=12)
    chains: int = Field(4, ge=2)
    warmup: int = Field(500, ge=20)
    draws: int = Field(1000, ge=20)
    adapt_delta: float = Field(0.95, gt=0, lt=1)
    seed: Seed = 0
