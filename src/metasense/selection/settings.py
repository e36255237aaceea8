"""The `replay` section of the params."""

from typing import Annotated, Literal

from pydantic import Field

from metasense.settings import Name, Seed, Settings

Feedback = Literal["chosen", "full"]
Pair = Annotated[list[Name], Field(min_length=2, max_length=2)]


class LinUCBSettings(Settings):
    alpha: float = Field(0.5, ge=0)


class LinTSSettings(Settings):
    sigma: float = Field(0.5, ge=0)
    epsilon: float = Field(1e-6, ge=0)
    runs: int = Field(5, ge=1)


class StreamReplay(Settings):
    checkpoints: list[int] = Field(min_length=1)
    pairs: list[Pair] | None = Field(None, min_length=1)  # every pair where absent


class ReplaySettings(Settings):
    feedback: Feedback = "chosen"
    linucb: LinUCBSettings = LinUCBSettings()
    lints: LinTSSettings = LinTSSettings()
    seed: Seed = 0
    streams: dict[Name, StreamReplay]
