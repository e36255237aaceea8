"""An entry of the `grounding` section of the params."""

from pydantic import Field

from metasense.settings import Seed, Settings, Text


class GroundingSettings(Settings):
    reader: Text
    sources: int = Field(450, ge=30)
    folds: int = Field(5, ge=2, le=10)
    seed: Seed = 0
