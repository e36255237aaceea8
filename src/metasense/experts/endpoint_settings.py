"""An entry of the `experts` section with `backend: endpoint`."""

from typing import Self

from pydantic import Field, model_validator

from metasense.endpoints.settings import EndpointSettings
from metasense.experts.settings import ExpertSettings
from metasense.settings import Text


class EndpointExpertSettings(ExpertSettings, EndpointSettings):
    system: Text | None = None  # the system prompt
    max_dollars: float | None = Field(None, ge=0)  # for each process that asks it

    @model_validator(mode="after")
    def _has_prices_for_its_cap(self) -> Self:
        if self.max_dollars is not None and self.input_price is None:
            raise ValueError("max_dollars needs input_price and output_price")
        return self
