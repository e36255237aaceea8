"""The gateway's options. docs/gateway.md explains each."""

import ipaddress
import os
from typing import Literal

from pydantic import Field

from metasense.errors import MetasenseError
from metasense.settings import Settings

TOKEN_VARIABLE = "METASENSE_GATEWAY_TOKEN"
_SHORTEST_TOKEN = 16


class GatewaySettings(Settings):
    host: str = "127.0.0.1"
    port: int = Field(8400, ge=0, le=65_535)
    max_request_bytes: int = Field(4_000_000, ge=1)
    store_prompts: bool = False
    daily_dollars: float | None = Field(None, ge=0)
    cost: Literal["usual", "dollars", "seconds"] = "usual"
    withhold: str | None = None


def read_token(host: str) -> str | None:
    """What callers must send. Only a gateway on this machine's loopback may do without."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not token and not is_loopback(host):
        raise MetasenseError(
            f"Other machines can reach {host or 'every address'}, so the gateway needs a token. "
            f"Set {TOKEN_VARIABLE} to a secret that callers send as their API key."
        )
    if token and not (len(token) >= _SHORTEST_TOKEN and token.isascii() and token.isprintable()):
        raise MetasenseError(
            f"{TOKEN_VARIABLE} must have at least {_SHORTEST_TOKEN} characters, all of them ASCII."
        )
    return token or None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
