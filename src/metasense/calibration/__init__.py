"""How well confidences match outcomes. docs/calibration.md is the manual."""

from typing import TYPE_CHECKING

from metasense.exports import on_first_use

if TYPE_CHECKING:
    from metasense.calibration.recalibration import Recalibrator
    from metasense.calibration.table import calibrate_trials

__all__ = ["Recalibrator", "calibrate_trials"]
__getattr__, __dir__ = on_first_use(__name__, __all__, ("table", "recalibration"))
