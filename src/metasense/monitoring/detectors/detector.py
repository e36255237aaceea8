"""What all detectors have in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.monitoring.batch import Batch

# Fit for JSON. Each has `kind`, `message` and `after_items`, and `expert` if it is about one.
Event = dict[str, Any]


@dataclass(frozen=True)
class Update:
    """A moment at which the tests run.

    Attributes:
        items: How many the stream has had.
        settings: Those of this run.
        shifts: The positions at which the traffic was last seen to change, in order.
    """

    items: int
    settings: AnalysisSettings
    shifts: tuple[int, ...] = ()

    def event(self, kind: str, message: str, **details: Any) -> Event:
        return {"kind": kind, "message": message, "after_items": self.items, **details}


class Detector(BaseModel, ABC):
    """Takes new trials, and returns events. Its fields are its state, which must stay bounded."""

    def observe(self, traffic: Batch, settings: AnalysisSettings) -> None:
        """Take new items, each once and in order. Their outcomes are for `learn`."""

    def learn(self, labels: Batch, settings: AnalysisSettings) -> None:
        """Take outcomes, each once, which may come late, out of order or never."""

    @abstractmethod
    def events(self, update: Update) -> list[Event]:
        """Test what has come so far. A change is reported once."""
