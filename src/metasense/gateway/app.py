"""The routes."""

import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from metasense.gateway import decisions, guards
from metasense.gateway.bodies import ChooseRequest, FeedbackRequest, json_object, parsed
from metasense.gateway.chat import ChatService
from metasense.gateway.chat_route import ITEM_HEADER, ChatRoute
from metasense.gateway.daily_cap import DailyCap
from metasense.gateway.feedback import record_feedback
from metasense.gateway.metrics import Metrics
from metasense.gateway.refusal import Refusal, as_refusal, invalid
from metasense.gateway.settings import GatewaySettings
from metasense.gateway.upstream import Upstream
from metasense.gateway.writer import Writer

Handler = Callable[[Request], Awaitable[Response]]


class Routes:
    def __init__(
        self, writer: Writer, upstreams: dict[str, Upstream], settings: GatewaySettings
    ) -> None:
        self._writer, self._upstreams, self._settings = writer, upstreams, settings
        self.metrics = Metrics()
        self._cap = DailyCap(
            settings.daily_dollars, lambda day: writer.state.totals.dollars_on(day)
        )
        self.chats = ChatRoute(ChatService(writer, upstreams, self._cap, settings, self.metrics))

    async def choose(self, request: Request) -> Response:
        body = parsed(ChooseRequest, await self._content(request))
        choose = partial(
            decisions.choose, request=body, stores_prompts=self._settings.store_prompts
        )
        decision, is_new = await self._writer.write(choose)
        if decision is None:
            raise invalid("None of the experts asked gave an answer.")
        if is_new:
            self.metrics.count_decision(decision)
        return _json(decision)

    async def feedback(self, request: Request) -> Response:
        body = parsed(FeedbackRequest, await self._content(request))
        return _json(await self._writer.write(partial(record_feedback, request=body)))

    async def chat(self, request: Request) -> Response:
        if not self._upstreams:
            raise Refusal(404, "no_endpoints", "This gateway was started without --endpoint.")
        body = json_object(await self._content(request))
        return await self.chats.respond(body, request.headers.get(ITEM_HEADER))

    async def models(self, _: Request) -> Response:
        """Some applications ask before they start. Any name gets the arbiter's choice."""
        model = {"id": "metasense", "object": "model", "created": 0, "owned_by": "metasense"}
        return _json({"object": "list", "data": [model]})

    async def status(self, _: Request) -> Response:
        return _json(await self._writer.read(lambda _: self._counts()))

    async def health(self, _: Request) -> Response:
        try:
            await self._writer.check()
        except Exception:
            # It needs no token, so it does not say why.
            raise Refusal(503, "journal_failed", "The journal cannot be written.") from None
        return _json({"status": "ok"})

    async def prometheus(self, _: Request) -> Response:
        """It must answer while the journal is down, so its counts may be a moment old."""
        extra = {"dollars_today": self._cap.spent, "is_writable": not self._writer.failure}
        return Response(
            self.metrics.as_text(self._counts() | extra), media_type=CONTENT_TYPE_LATEST
        )

    def _counts(self) -> dict[str, Any]:
        totals = self._writer.state.totals
        return {name: getattr(totals, name) for name in ("decisions", "feedback", "pending")}

    async def _content(self, request: Request) -> bytes:
        try:
            return await guards.limited_body(request, self._settings.max_request_bytes)
        except ClientDisconnect:
            raise Refusal(400, "cut_short", "The caller left in the middle of a request.") from None


def create_app(
    writer: Writer, upstreams: dict[str, Upstream], settings: GatewaySettings, token: str | None
) -> FastAPI:
    routes = Routes(writer, upstreams, settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await routes.chats.close()
        writer.close()  # here, since uvicorn ends the process itself after SIGTERM

    # FastAPI's own pages of documentation would load scripts from other hosts.
    app = FastAPI(lifespan=lifespan, openapi_url=None)

    def add(method: str, path: str, handler: Handler, *, is_open: bool = False) -> None:
        async def guarded(request: Request) -> Response:
            started = time.perf_counter()
            try:
                if not is_open:
                    guards.check_caller(request, token)
                response = await handler(request)
            except Exception as error:  # the caller gets OpenAI's form of every error
                response = _refused(as_refusal(error))
            routes.metrics.count_request(path, response.status_code, time.perf_counter() - started)
            return response

        app.add_route(path, guarded, methods=[method])

    add("POST", "/choose", routes.choose)
    add("POST", "/feedback", routes.feedback)
    add("POST", "/v1/chat/completions", routes.chat)
    add("POST", "/v1/feedback", routes.feedback)  # where OpenAI's client can reach it
    add("GET", "/v1/models", routes.models)
    add("GET", "/status", routes.status)
    add("GET", "/metrics", routes.prometheus)
    add("GET", "/health", routes.health, is_open=True)

    @app.exception_handler(HTTPException)
    async def no_such_route(_: Request, error: HTTPException) -> Response:
        known = ", ".join(
            f"{'POST' if 'POST' in route.methods else 'GET'} {route.path}"  # type: ignore[attr-defined]
            for route in app.routes
        )
        return _refused(Refusal(error.status_code, "unknown_route", f"The routes are {known}."))

    return app


def _json(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, media_type="application/json")


def _refused(refusal: Refusal) -> Response:
    response = _json(refusal.as_json(), refusal.status)
    # OpenAI's clients would send a 409 or a 429 again, to no avail.
    response.headers["x-should-retry"] = "true" if refusal.status > 500 else "false"
    return response
