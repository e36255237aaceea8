"""Dispatch to a back end, importing only the library that it needs.

A back end is a module `NAME_backend.py` with two functions. `locate(settings)` fetches the model's
files or says what is missing. `load(settings)` returns an Expert, or an image model's Encoder.
Those that run torch on texts take the hardware too.
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from metasense.experts.expert import Expert
from metasense.experts.settings import BACKENDS, ExpertSettings
from metasense.settings import HardwareSettings


def locate_model(settings: ExpertSettings) -> Path | None:
    """The file or folder of the model's weights, or of a user's code. None if it has neither."""
    return _backend(settings).locate(settings)


def load_expert(settings: ExpertSettings, wanted: HardwareSettings) -> Expert:
    """The expert that an entry of the params describes, not yet fitted."""
    backend = BACKENDS[settings.backend]
    if not backend.uses_torch:
        return _backend(settings).load(settings)
    from metasense.hardware import choose_hardware

    if "images" not in backend.answers:
        return _backend(settings).load(settings, choose_hardware(wanted))
    from metasense.experts.image_expert import ImageExpert

    return ImageExpert(_backend(settings).load(settings), settings, choose_hardware(wanted))


def runs_on(settings: ExpertSettings, wanted: HardwareSettings) -> str:
    """The device and precision, in words."""
    if not BACKENDS[settings.backend].uses_torch:
        return "its own hardware" if settings.backend in ("custom", "endpoint") else "cpu"
    from metasense.hardware import choose_hardware

    return str(choose_hardware(wanted))


def _backend(settings: ExpertSettings) -> ModuleType:
    return import_module(f"metasense.experts.{settings.backend}_backend")
