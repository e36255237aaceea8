"""Where a chat endpoint is, what it is sent, and how its confidence is read."""

import os
import re
from typing import Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from metasense.errors import MetasenseError
from metasense.settings import Settings, Text

OPENAI_HOST = "api.openai.com"
ConfidenceSource = Literal["logprobs", "stated", "agreement"]
# The client writes these, or could not read the reply that they bring.
_RESERVED_FIELDS = ("model", "messages", "n", "stream")


class ClientSettings(Settings):
    """A model behind OpenAI's chat API."""

    url: str
    model: Text
    key_variable: str | None = None
    request: dict[str, JsonValue] = Field(default_factory=dict)  # further fields of each request
    requests_at_once: int = Field(4, ge=1)
    timeout: float = Field(600, gt=0, le=86_400)  # seconds, for one try
    retries: int = Field(6, ge=0)

    # A key may be put in either by mistake, so these messages do not show the value.
    @field_validator("url")
    @classmethod
    def _has_no_room_for_a_key(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^@?#\s]+", url):
            raise ValueError("must be like https://host/v1, without a user, a password or a query")
        return url

    @field_validator("key_variable")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z][A-Z0-9_]*", name):
            raise ValueError("must be the name of an environment variable, in capitals")
        return name

    @field_validator("request")
    @classmethod
    def _has_no_reserved_field(cls, request: dict[str, Any]) -> dict[str, Any]:
        if reserved := [name for name in _RESERVED_FIELDS if name in request]:
            raise ValueError(f"cannot set {reserved[0]}")
        return request


class EndpointSettings(ClientSettings):
    """With the source of its confidence, and its prices in dollars for a million tokens."""

    confidence: ConfidenceSource = "logprobs"
    samples: int = Field(5, ge=2)  # for agreement
    instruction: str | None = None  # follows each prompt, in place of ours on how to reply
    input_price: float | None = Field(None, ge=0)
    output_price: float | None = Field(None, ge=0)

    @model_validator(mode="after")
    def _has_both_prices_or_neither(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("input_price and output_price go together")
        return self

    @model_validator(mode="after")
    def _lets_samples_differ(self) -> Self:
        is_greedy = self.request.get("temperature") == 0 or self.request.get("top_k") == 1
        if self.confidence == "agreement" and is_greedy:
            raise ValueError(
                "samples at temperature 0 or top_k 1 always agree, so agreement needs other values"
            )
        return self


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise MetasenseError(f"Set {variable} to the hosted model's key.")
    return key
