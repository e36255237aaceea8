"""A chat's outcome as an HTTP response: whole, or as a stream of server-sent events."""

import asyncio
import json
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote, unquote

from fastapi import Response
from fastapi.responses import StreamingResponse

from metasense.gateway.bodies import LONGEST_NAME
from metasense.gateway.chat import Chat, ChatService
from metasense.gateway.chat_request import ChatRequest
from metasense.gateway.chunks import END_OF_STREAM, Chunk, as_event, closing_chunks, opening_chunk
from metasense.gateway.refusal import as_refusal, invalid

ITEM_HEADER = "x-metasense-item"
_IN_HEADERS = ("item", "expert", "p_correct", "abstained")
_EVENT_STREAM = "text/event-stream"


class ChatRoute:
    def __init__(self, service: ChatService) -> None:
        self._service = service
        self._running: set[asyncio.Task[dict[str, Any]]] = set()

    async def respond(self, body: dict[str, Any], item_header: str | None) -> Response:
        request = ChatRequest(body)
        item = unquote(item_header) if item_header else None
        if item and len(item) > LONGEST_NAME:
            raise invalid(f"{ITEM_HEADER} may have at most {LONGEST_NAME} characters.")
        early: asyncio.Queue[Chunk | None] = asyncio.Queue()
        chat = Chat(self._service, request, item, early.put_nowait)
        # A task of its own, so that what was paid for is recorded even if the caller leaves.
        task = asyncio.create_task(chat.answer())
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: early.put_nowait(None))
        if first := await early.get():
            headers = _headers({"item": chat.item, "expert": chat.streaming_from})
            events = _live_events(first, early, task, request)
            return StreamingResponse(events, headers=headers, media_type=_EVENT_STREAM)
        completion = task.result()
        headers = _headers(completion["metasense"])
        if not request.streams:
            return Response(json.dumps(completion), headers=headers, media_type="application/json")
        content = as_event(opening_chunk(completion)) + _last_events(completion, request)
        return Response(content, headers=headers, media_type=_EVENT_STREAM)

    async def close(self) -> None:
        await asyncio.gather(*self._running, return_exceptions=True)
        for upstream in self._service.upstreams.values():
            await upstream.close()


async def _live_events(
    first: Chunk,
    early: asyncio.Queue[Chunk | None],
    task: asyncio.Task[dict[str, Any]],
    request: ChatRequest,
) -> AsyncIterator[bytes]:
    yield as_event(first)
    while chunk := await early.get():
        yield as_event(chunk)
    if isinstance(error := task.exception(), Exception):
        # The status has gone out. Clients raise an error on this event.
        yield as_event(as_refusal(error).as_json())
    else:
        yield _last_events(task.result(), request)


def _last_events(completion: dict[str, Any], request: ChatRequest) -> bytes:
    chunks = closing_chunks(completion, with_usage=request.streams_usage)
    return b"".join(map(as_event, chunks)) + END_OF_STREAM


def _headers(decision: dict[str, Any]) -> dict[str, str]:
    """Names are percent-encoded, so that no text can end a header."""
    headers = {}
    for name in _IN_HEADERS:
        if (value := decision.get(name)) is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            headers[f"x-metasense-{name.replace('_', '-')}"] = quote(text, "/:", errors="replace")
    return headers
