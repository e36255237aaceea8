"""The one client of chat endpoints: it caches, retries, and keeps to the spending cap."""

import logging
import random
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import openai

from metasense.endpoints import cache
from metasense.endpoints.failures import RequestFailure
from metasense.endpoints.reply import Reply, read_completion
from metasense.endpoints.settings import OPENAI_HOST, ClientSettings, read_key
from metasense.endpoints.spending import Prices, Spending
from metasense.errors import MetasenseError, first_line
from metasense.files import cache_dir

Messages = Sequence[Mapping[str, Any]]
FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 30
_CONNECT_SECONDS = 10
_HARMLESS_MESSAGE = {"role": "user", "content": "Reply with the word OK."}
log = logging.getLogger(__name__)


class ChatClient:
    """Safe to call from many threads. The key goes into a header, and nowhere else."""

    def __init__(
        self,
        settings: ClientSettings,
        folder: Path | None = None,
        prices: Prices | None = None,
        spending: Spending | None = None,
    ) -> None:
        self._settings = settings
        self._folder = folder or cache_dir() / "replies"
        self._prices = prices
        self._spending = spending or Spending()
        if self._spending.cap is not None and prices is None:
            raise MetasenseError(
                f"A spending cap needs {settings.model}'s input_price and output_price. "
                "Give 0 for a model that is free."
            )
        # Now, so that a folder that cannot be made does not cost a reply.
        self._folder.mkdir(parents=True, exist_ok=True)
        self._address = f"{settings.url.rstrip('/')}/chat/completions"
        self._key = read_key(settings.key_variable) if settings.key_variable else None
        self._openai = _library_client(settings)
        self._slots = threading.Semaphore(settings.requests_at_once)
        self._has_warned = False

    def reply(
        self,
        messages: Messages,
        fields: Mapping[str, Any] | None = None,
        sample: int = 0,
        stop: threading.Event | None = None,
    ) -> Reply:
        """The model's reply, from the cache if it is there.

        Args:
            messages: The chat so far.
            fields: Of the request, where the settings do not set them. None leaves a field out.
            sample: Another number gives another reply to the same request.
            stop: Once it is set, no further try is made, and CancelledError is raised.

        Returns:
            The reply. If the server rejects just this prompt, the reply has a `refusal`.
        """
        body = self._body(messages, fields or {}, sample)
        file = cache.cache_file(self._folder, self._address, body, sample)
        stop = stop or threading.Event()
        with cache.locked(file):
            if reply := cache.read_reply(file):
                return reply
            try:
                reply = self._paid_reply(body, stop)
            except RequestFailure as failure:
                self._raise_unless_refused(failure, body, stop)
                # It is not cached: it was free, and the server's filter or limits may change.
                return Reply("", refusal=str(failure))
            cache.write_reply(file, reply)
            return reply

    def _body(self, messages: Messages, fields: Mapping[str, Any], sample: int) -> dict[str, Any]:
        given = {**fields, **self._settings.request}
        sent = {name: given[name] for name in sorted(given) if given[name] is not None}
        if isinstance(sent.get("seed"), int):
            sent["seed"] += sample  # or all samples would be the same
        return {"model": self._settings.model, "messages": list(messages), **sent}

    def _raise_unless_refused(
        self, failure: RequestFailure, body: dict[str, Any], stop: threading.Event
    ) -> None:
        """Status 400 may mean a bad prompt, field or account. A harmless prompt tells which."""
        if failure.blames_the_prompt:
            return
        if failure.may_be_the_prompts:
            system = [message for message in body["messages"] if message["role"] == "system"]
            try:
                self._paid_reply(body | {"messages": [*system, _HARMLESS_MESSAGE]}, stop)
                return
            except RequestFailure as second_failure:
                failure = second_failure
        raise failure.as_error(self._address, self._settings.model) from None

    def _paid_reply(self, body: dict[str, Any], stop: threading.Event) -> Reply:
        with self._slots:
            if self._prices is None:
                return self._with_retries(body, stop)
            return self._spending.pay_for(
                lambda: self._with_retries(body, stop), body, self._prices
            )

    def _with_retries(self, body: dict[str, Any], stop: threading.Event) -> Reply:
        """The library's own retries would also repeat a request that has run out of credit."""
        retries_left, backoff = self._settings.retries, FIRST_WAIT_SECONDS
        while not stop.is_set():
            try:
                return self._send(body)
            except RequestFailure as failure:
                if not (failure.is_transient and retries_left):
                    raise
                if not self._has_warned:
                    self._has_warned = True
                    log.warning("%s: %s. Trying again.", self._address, failure)
                jittered = backoff * random.uniform(0.75, 1)
                stop.wait(jittered if failure.retry_after is None else failure.retry_after)
            retries_left -= 1
            backoff = min(2 * backoff, _LONGEST_WAIT_SECONDS)
        raise CancelledError

    def _send(self, body: dict[str, Any]) -> Reply:
        started = time.perf_counter()
        # The library's errors quote the server, which may quote the key. So none is chained.
        try:
            content = self._openai.post(
                "/chat/completions", body=body, cast_to=bytes, options={"headers": self._headers()}
            )
        except openai.APIStatusError as error:
            retry_after = error.response.headers.get("retry-after")
            raise RequestFailure.from_response(
                error.status_code, error.response.text, retry_after, self._key
            ) from None
        except openai.APITimeoutError:
            raise RequestFailure(None, "it timed out") from None
        except openai.APIConnectionError as error:
            cause = first_line(error.__cause__ or error)
            raise RequestFailure(None, cause.replace(self._key or "\0", "[key]")) from None
        seconds = time.perf_counter() - started
        return read_completion(content, self._key, self._address, seconds)[1]

    def _headers(self) -> dict[str, str | openai.Omit]:
        """What the library takes from OPENAI_* variables is not for other hosts."""
        headers: dict[str, str | openai.Omit] = {}
        if urlsplit(self._address).hostname != OPENAI_HOST:
            headers = {"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit}
        return headers | {"Authorization": f"Bearer {self._key}" if self._key else openai.omit}


def _library_client(settings: ClientSettings) -> openai.OpenAI:
    """It takes proxies and certificates from the usual environment variables."""
    timeout = openai.Timeout(settings.timeout, connect=min(settings.timeout, _CONNECT_SECONDS))
    try:
        return openai.OpenAI(
            base_url=settings.url,
            api_key="unused",  # each request has a header of its own
            timeout=timeout,
            max_retries=0,
            # A redirect could take the prompts to another host.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
    except Exception as error:  # a bad port, or a proxy of an unknown kind
        raise MetasenseError(f"Cannot connect to {settings.url}: {first_line(error)}.") from None
