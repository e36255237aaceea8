"""What a built-in expert saves: its classes, and its probe if it has one.

The model's own weights stay where the settings name them.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from metasense.errors import MetasenseError, first_line
from metasense.experts.heads import LinearProbe
from metasense.files import write_json

FORMAT_VERSION = 1
NOT_FITTED = "Fit or load the expert first."


@dataclass(frozen=True)
class SavedFit:
    classes: list[str]
    probe: LinearProbe | None = None

    def write(self, file: Path) -> None:
        saved: dict[str, object] = {"format": FORMAT_VERSION, "classes": self.classes}
        if self.probe is not None:
            saved["probe"] = {name: values.tolist() for name, values in vars(self.probe).items()}
        write_json(file, saved)

    @classmethod
    def read(cls, file: Path, *, with_probe: bool = False) -> Self:
        try:
            saved = json.loads(file.read_bytes())
            if saved["format"] > FORMAT_VERSION:
                raise MetasenseError(f"{file} has format {saved['format']}. Upgrade metasense.")
            if not with_probe:
                return cls(list(saved["classes"]))
            arrays = {name: np.array(values) for name, values in saved["probe"].items()}
            return cls(list(saved["classes"]), LinearProbe(**arrays))
        except (AttributeError, KeyError, OSError, TypeError, ValueError) as error:
            raise MetasenseError(
                f"{file} does not hold this expert's fit: {first_line(error)}."
            ) from error
