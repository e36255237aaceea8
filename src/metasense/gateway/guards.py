"""Who may call the gateway, and how much they may send."""

import hmac
from urllib.parse import urlsplit

from fastapi import Request

from metasense.gateway.refusal import Refusal
from metasense.gateway.settings import TOKEN_VARIABLE, is_loopback


def check_caller(request: Request, token: str | None) -> None:
    if token:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.strip().encode(), token.encode())
        if scheme.lower() != "bearer" or not is_right:
            raise Refusal(
                401, "invalid_api_key", "Send the gateway's token as `Authorization: Bearer TOKEN`."
            )
        return
    # Any web page can make its reader's browser call 127.0.0.1, and so spend their money.
    host = f"//{request.headers.get('host', 'localhost')}"
    if not (_is_local(host) and _is_local(request.headers.get("origin", host))):
        raise Refusal(
            403,
            "needs_token",
            f"Without {TOKEN_VARIABLE}, the gateway answers only as localhost or 127.0.0.1.",
        )


async def limited_body(request: Request, limit: int) -> bytes:
    """A request that states too large a size is refused before any of it is read."""
    content = bytearray()
    if int(request.headers.get("content-length", 0)) <= limit:
        async for part in request.stream():
            content += part
            if len(content) > limit:
                break
        else:
            return bytes(content)
    raise Refusal(413, "too_large", f"A request may have at most {limit:,} bytes.")


def _is_local(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname)
    except ValueError:
        return False
