"""Answer one chat request: the arbiter asks the endpoints that it wants, and chooses a reply."""

import asyncio
import math
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from metasense.endpoints.failures import RequestFailure
from metasense.errors import MetasenseError
from metasense.gateway import decisions
from metasense.gateway.chat_answers import ReadReply, read_reply
from metasense.gateway.chat_request import Call, ChatRequest
from metasense.gateway.chunks import Chunk
from metasense.gateway.daily_cap import CapReachedError, Completed, DailyCap, dollars_of
from metasense.gateway.metrics import Metrics
from metasense.gateway.refusal import Refusal, blaming_request
from metasense.gateway.settings import GatewaySettings
from metasense.gateway.upstream import Upstream
from metasense.gateway.writer import Writer
from metasense.selection.answers import Answer
from metasense.selection.dispatch import OpenItem
from metasense.selection.failures import FailedCall, NotCalledError
from metasense.selection.router import Router

_CALLERS_FAULTS = (400, 413, 422)


@dataclass(frozen=True)
class ChatService:
    """What all chat requests share."""

    writer: Writer
    upstreams: dict[str, Upstream]
    cap: DailyCap
    settings: GatewaySettings
    metrics: Metrics


class Chat:
    """One request.

    Args:
        service: What it shares with the others.
        request: The application's.
        item: The application's name for it, if any.
        on_chunk: Takes the chunks of a reply that can be passed on before the decision is made.

    Attributes:
        streaming_from: The expert whose chunks `on_chunk` has had, if any.
    """

    def __init__(
        self,
        service: ChatService,
        request: ChatRequest,
        item: str | None,
        on_chunk: Callable[[Chunk], None],
    ) -> None:
        self.item = item or f"chatcmpl-{uuid.uuid4().hex}"
        self.streaming_from: str | None = None
        self._service, self._request, self._on_chunk = service, request, on_chunk
        state = service.writer.state
        self._arbiter_at, self._arbiter = state.totals.arbiter_at, state.arbiter
        self._is_named = item is not None
        self._created = int(time.time())
        self._may_stream = False
        self._replies: dict[str, ReadReply] = {}
        self._problems: dict[str, Exception] = {}
        self._bill: list[tuple[str, float]] = []

    async def answer(self) -> dict[str, Any]:
        """The completion for the application, once its decision is in the journal."""
        writer = self._service.writer
        # No call is paid for that could not be recorded.
        await writer.check()
        if self._is_named and not await writer.read(lambda s: decisions.is_free(s, self.item)):
            raise decisions.taken(self.item)
        arbiter = self._arbiter
        served = [name for name in arbiter.experts if name in self._service.upstreams]
        functions = {name: partial(self._ask, name) for name in served}
        with arbiter.opened(functions, self._request.question) as opened:
            self._may_stream = self._is_settled_by_first_call(opened)
            with blaming_request():
                await arbiter.ask_async(opened)
            if not (opened.asked or self._bill or self._is_capped):
                raise self._refusal()  # the caller's own fault
            decide = partial(
                decisions.decide_chat,
                key=self.item,
                opened=opened,
                body=self._record(),
                arbiter_at=self._arbiter_at,
                last_resort=self._last_resort(),
                is_capped=self._is_capped,
            )
            with self._service.cap.recording(self._bill):
                decision = await writer.write(decide)
        if decision is None:
            raise self._refusal()
        self._service.metrics.count_decision(decision)
        return self._completion(decision)

    @property
    def _is_capped(self) -> bool:
        return any(isinstance(problem, CapReachedError) for problem in self._problems.values())

    def _is_settled_by_first_call(self, opened: OpenItem) -> bool:
        """Only then can a reply be passed on while it is written."""
        policy, request = self._arbiter.policy, self._request
        is_routed = type(policy) is Router and opened.item.number >= policy.setup.settings.burn_in
        may_be_withheld = self._service.settings.withhold is not None
        return request.streams and is_routed and not (request.offers_tools or may_be_withheld)

    async def _ask(self, expert: str) -> Answer | None:
        if self.streaming_from:
            raise NotCalledError  # the application has part of another's reply
        upstream = self._service.upstreams[expert]
        call = self._request.call_for(upstream.settings)
        try:
            samples = await self._samples(expert, call)
            read = read_reply(samples, call.source, self._request.question, self._request.choices)
        except Exception as error:
            self._problems[expert] = error
            # One caller's bad request must not take an expert away from all the others.
            if isinstance(error, RequestFailure) and error.status in _CALLERS_FAULTS:
                raise NotCalledError from None
            if isinstance(error, NotCalledError):
                raise
            self._service.metrics.count_failure(expert)
            # This goes to the log, and an endpoint's own message may quote the prompt.
            if isinstance(error, RequestFailure) and error.status:
                error = replace(error, message="")
            raise FailedCall(_described(error)) from None
        self._replies[expert] = read
        policy = self._arbiter.policy
        cost = self._cost(upstream, call, samples)
        read.notes["cost"] = (policy.setup.costs or {}).get(expert) if cost is None else cost
        if read.answer and read.answer.confidence is None and policy.needs_confidence:
            read.answer = None
        if read.answer:
            read.answer = replace(read.answer, cost=cost)
        return read.answer or Answer(math.nan, cost=cost)  # no answer, at this cost

    async def _samples(self, expert: str, call: Call) -> list[Completed]:
        upstream = self._service.upstreams[expert]

        def paid(body: dict[str, Any]) -> Any:
            send = partial(upstream.complete, body)
            if self._may_stream and call.source in ("logprobs", None):
                send = partial(upstream.stream, body, partial(self._pass_on, expert))
            return self._service.cap.pay_for(send, body, upstream.prices, self._bill)

        if len(call.bodies) == 1:
            return [await paid(call.bodies[0])]
        # All are awaited, so that all are on the bill.
        results = await asyncio.gather(*map(paid, call.bodies), return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results  # type: ignore[return-value]

    def _pass_on(self, expert: str, chunk: Chunk) -> None:
        """The end of the reply is held back, and comes with the decision."""
        for choice in chunk.get("choices") or []:
            if choice.get("delta"):
                self.streaming_from = expert
                part = self._shown(choice) | {"finish_reason": None}
                ours = {"id": self.item, "created": self._created, "choices": [part]}
                self._on_chunk(chunk | ours | {"usage": None})

    def _last_resort(self) -> str | None:
        """The last expert with a whole reply, though it may hold no answer."""
        if self.streaming_from:
            return self.streaming_from if self.streaming_from in self._replies else None
        return next(reversed(self._replies), None)

    def _cost(self, upstream: Upstream, call: Call, samples: list[Completed]) -> float | None:
        """In the unit of the arbiter's costs. None stands for the expert's usual one."""
        unit = self._service.settings.cost
        if unit == "seconds":
            return sum(reply.seconds or 0 for _, reply in samples)
        if unit == "dollars" and upstream.prices:
            return sum(dollars_of(*sample, call.bodies[0], upstream.prices) for sample in samples)
        return None

    def _record(self) -> dict[str, Any]:
        """What the journal keeps beside the decision."""
        answers = {name: read.answer for name, read in self._replies.items()}
        body: dict[str, Any] = {
            "answers": decisions.answer_entries(self._arbiter, answers),
            "replies": {name: read.notes for name, read in self._replies.items()},
            "dollars": sum(dollars for _, dollars in self._bill),
        }
        if self._service.settings.store_prompts:
            body["input"] = self._request.question
        return body

    def _completion(self, decision: dict[str, Any]) -> dict[str, Any]:
        expert = decision["expert"]
        read = self._replies[expert]
        choice = self._shown(read.completion["choices"][0])
        withhold = self._service.settings.withhold
        if decision["abstained"] and withhold is not None:
            message = {"role": "assistant", "content": withhold}
            choice |= {"message": message, "logprobs": None, "finish_reason": "stop"}
        beside = {name: value for name, value in decision.items() if name != "prediction"}
        beside["confidence"] = read.answer.confidence if read.answer else None
        beside["dollars"] = sum(dollars for _, dollars in self._bill)
        return read.completion | {
            "id": self.item,
            "object": "chat.completion",
            "created": self._created,
            "model": read.completion.get("model") or self._service.upstreams[expert].settings.model,
            "choices": [choice],
            "metasense": beside,
        }

    def _shown(self, choice: dict[str, Any]) -> dict[str, Any]:
        """Without the log-probabilities that only we asked for."""
        logprobs = choice.get("logprobs") if self._request.wants_logprobs else None
        return choice | {"index": 0, "logprobs": logprobs}

    def _refusal(self) -> Refusal:
        """Why there is no reply."""
        if self._last_resort():
            return Refusal(
                409, "item_taken", "Meanwhile, the item was decided or the arbiter replaced."
            )
        problems = self._problems
        if self._is_capped:
            cap = self._service.cap.cap
            return Refusal(
                429, "insufficient_quota", f"Today's cap of ${cap:g} is spent, until 00:00 UTC."
            )
        said = " ".join(f"{name}: {_described(problem)}." for name, problem in problems.items())
        failures = [problem for problem in problems.values() if isinstance(problem, RequestFailure)]
        if rejected := [failure for failure in failures if failure.status in _CALLERS_FAULTS]:
            code = rejected[-1].code or "invalid_request"
            return Refusal(400, code, f"The request was rejected. {said}")
        return Refusal(502, "no_answer", f"No endpoint answered. {said}".strip())


def _described(problem: Exception) -> str:
    if isinstance(problem, RequestFailure | MetasenseError):
        return str(problem).rstrip(".")
    return "its reply could not be read"
