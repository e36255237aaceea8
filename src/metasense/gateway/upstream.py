"""One of the user's endpoints, as the gateway calls it: at once, and without a cache."""

import asyncio
import json
import time
import urllib.request
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from metasense.endpoints.failures import RequestFailure
from metasense.endpoints.reply import Reply, read_completion, read_json, reply_from
from metasense.endpoints.settings import EndpointSettings, read_key
from metasense.endpoints.spending import Prices
from metasense.errors import first_line
from metasense.gateway.chunks import Chunk, joined

# A caller is waiting, and the next expert is a better retry than the same one.
DEFAULTS = {"timeout": 60.0, "retries": 0, "requests_at_once": 256}
_CONNECT_SECONDS = 5
_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 2


class Upstream:
    """Its key goes into a header, and nowhere else. Failures are raised as `RequestFailure`."""

    def __init__(self, settings: EndpointSettings) -> None:
        self.settings = settings
        self.prices = None
        if settings.input_price is not None and settings.output_price is not None:
            self.prices = Prices(settings.input_price, settings.output_price)
        self._address = f"{settings.url.rstrip('/')}/chat/completions"
        self._key = read_key(settings.key_variable) if settings.key_variable else None
        self._headers = {"Content-Type": "application/json"}
        if self._key:
            self._headers["Authorization"] = f"Bearer {self._key}"
        # Looked up once, since aiohttp's `trust_env` would read files for every request.
        parts = urlsplit(self._address)
        is_direct = urllib.request.proxy_bypass(parts.netloc)
        self._proxy = None if is_direct else urllib.request.getproxies().get(parts.scheme)
        self._session: aiohttp.ClientSession | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def complete(self, body: dict[str, Any]) -> tuple[dict[str, Any], Reply]:
        """The completion as it came, and what we read of it."""
        started = time.perf_counter()
        async with self._response(body) as response:
            content = await response.read()
        return read_completion(content, self._key, self._address, time.perf_counter() - started)

    async def stream(
        self, body: dict[str, Any], on_chunk: Callable[[Chunk], None]
    ) -> tuple[dict[str, Any], Reply]:
        """The same, passing on each chunk of a reply without tool calls as it arrives."""
        started, chunks = time.perf_counter(), []
        streamed = body | {"stream": True, "stream_options": {"include_usage": True}}
        async with self._response(streamed) as response:
            if response.content_type != "text/event-stream":  # the server does not stream
                content = await response.read()
                seconds = time.perf_counter() - started
                return read_completion(content, self._key, self._address, seconds)
            try:
                async for line in response.content:
                    data = line.removeprefix(b"data:").strip()
                    if line.startswith(b"data:") and data != b"[DONE]":
                        chunks.append(read_json(data, self._key))
                        on_chunk(chunks[-1])
                completion = joined(chunks)
            except (AttributeError, LookupError, TypeError, ValueError):
                raise RequestFailure(None, "its stream is not that of OpenAI's API") from None
        if completion["choices"][0]["finish_reason"] in (None, "error", "abort"):
            raise RequestFailure(None, "its stream ended in the middle of a reply")
        return completion, reply_from(completion, time.perf_counter() - started)

    @asynccontextmanager
    async def _response(self, body: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        """One with status 200. aiohttp's errors hold the request's headers, so none is chained."""
        try:
            async with await self._post_with_retries(body) as response:
                yield response
        except TimeoutError:
            raise RequestFailure(None, "it timed out") from None
        except aiohttp.ClientError as error:
            raise self._lost(error) from None

    async def _post_with_retries(self, body: dict[str, Any]) -> aiohttp.ClientResponse:
        for tries_so_far in range(self.settings.retries):
            wait = _RETRY_SECONDS * 2**tries_so_far
            try:
                return await self._post(body)
            except RequestFailure as failure:
                if not failure.is_transient:
                    raise
                wait = wait if failure.retry_after is None else failure.retry_after
            except (TimeoutError, aiohttp.ClientError):
                pass
            await asyncio.sleep(min(wait, _LONGEST_RETRY_SECONDS))
        return await self._post(body)

    async def _post(self, body: dict[str, Any]) -> aiohttp.ClientResponse:
        self._session = self._session or self._new_session()
        seconds = self.settings.timeout
        # A stream may take any time, as long as it goes on.
        total = None if body.get("stream") else seconds
        response = await self._session.post(
            self._address,
            data=json.dumps(body).encode(),
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(
                total, connect=seconds, sock_read=seconds, sock_connect=_CONNECT_SECONDS
            ),
            allow_redirects=False,  # one could take the prompt to another host
        )
        if response.status == 200:
            return response
        async with response:
            text = (await response.read()).decode(errors="replace")
        retry_after = response.headers.get("Retry-After")
        raise RequestFailure.from_response(response.status, text, retry_after, self._key)

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # Servers close an idle connection after 5 s or more, perhaps just as we use it.
            connector=aiohttp.TCPConnector(
                limit=self.settings.requests_at_once, keepalive_timeout=4
            ),
            headers=self._headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _lost(self, error: aiohttp.ClientError) -> RequestFailure:
        cause = type(error).__name__ if self._proxy else first_line(error)  # it may have a password
        return RequestFailure(None, cause.replace(self._key or "\0", "[key]"))
