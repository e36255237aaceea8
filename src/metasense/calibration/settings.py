"""The `calibration` section of the params."""

from pydantic import Field

from metasense.settings import Seed, Settings


class CalibrationSettings(Settings):
    bins: int = Field(15, ge=1, le=100)
    coverage: float = Field(0.9, gt=0, lt=1)
    gate: float = Field(0.3, ge=0, le=1)
    seed: Seed = 0
