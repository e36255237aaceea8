"""The parameters of the monitor's estimates and detectors."""

from pydantic import Field

from metasense.settings import Settings


class AnalysisSettings(Settings):
    """Any of them may change from run to run.

    Attributes:
        update_every: The tests run, and accuracies are estimated, after this many items.
        significance: About the chance that one test raises a false alarm at one update.
        estimate_window: An estimate is of the answers to this many of the latest items.
        reference_items: Each expert's latest labelled answers, up to this many, show how its
            accuracy follows from the confidences.
        max_error: The arbiter's promise. Without it, the error is not watched.
        budget: The arbiter's mean cost for an item. Without it, the cost is not watched.
        burn_in: The stream's first items, to which the budget does not apply.
    """

    update_every: int = Field(50, ge=1, le=100_000)
    significance: float = Field(3e-5, gt=0, lt=1)
    estimate_window: int = Field(250, ge=20, le=10_000)
    reference_items: int = Field(1000, ge=200, le=10_000)
    max_error: float | None = Field(None, gt=0, lt=1)
    budget: float | None = Field(None, gt=0)
    burn_in: int = Field(100, ge=0)
