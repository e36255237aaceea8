"""The `calibration` section of the params."""

from pydantic import Field

from metasense.settings import Seed, Settings


class CalibrationSettings(Settings):
    bins: int = Field(15, ge=1, le=100)
    seed: Seed = 0
