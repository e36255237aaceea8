"""The monitor's parameters, for the flow and the command alike."""

from typing import Any, Literal

from pydantic import Field

from metasense.monitoring.analysis_settings import AnalysisSettings
from metasense.trials.options import Scale

ItemIds = Literal["auto", "global", "per-file"]
TRIALS_KEPT = 1400  # of each expert, for its windows of meta-d′


class MonitorSettings(AnalysisSettings):
    """docs/monitor.md explains them."""

    # The flow of the first release makes a flag of each, so none may be called inbox or state.
    window: int = Field(100, ge=20, le=TRIALS_KEPT // 5)
    settle_seconds: float = Field(10.0, ge=0)
    item_ids: ItemIds = "auto"
    keep_versions: int | None = Field(None, ge=1)
    columns: dict[str, str] = Field(default_factory=dict)
    scale: Scale | None = None
    missing: list[str | float] = Field(default_factory=list)
    stimulus_split: float | None = None
    encoding: str | None = None
    order_by: str | None = None

    def reading(self) -> dict[str, Any]:
        """The keywords for `read_trials` that were set, and always `columns`."""
        names = {"scale", "missing", "stimulus_split", "encoding", "order_by"}
        return {"columns": self.columns, **self.model_dump(include=names, exclude_defaults=True)}
