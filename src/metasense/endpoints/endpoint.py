"""Ask one endpoint for an answer with a confidence, and count what that took."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from metasense.endpoints.client import ChatClient
from metasense.endpoints.prompt import Prompt, default_instruction
from metasense.endpoints.reading import ChatAnswer, read_answer
from metasense.endpoints.reply import Reply
from metasense.endpoints.settings import EndpointSettings
from metasense.endpoints.spending import Prices, Spending
from metasense.errors import MetasenseError

# A router may send one request to a provider without log-probabilities, and the next to another.
_REPLIES_TO_TELL = 8


@dataclass(frozen=True)
class Call:
    """An answer and what it took, over all its samples, when it was first asked for."""

    answer: ChatAnswer
    input_tokens: float | None
    output_tokens: float | None
    dollars: float | None
    seconds: float | None


class Endpoint:
    def __init__(
        self, settings: EndpointSettings, spending: Spending, cache: Path | None = None
    ) -> None:
        self.settings = settings
        self._prices = None
        if settings.input_price is not None and settings.output_price is not None:
            self._prices = Prices(settings.input_price, settings.output_price)
        self._client = ChatClient(settings, cache, self._prices, spending)
        self._has_given_logprobs = False
        self._without_logprobs: list[Reply] = []

    def instruction(self, choices: Mapping[str, str], *, is_brief: bool = True) -> str:
        """What follows a prompt, on how to reply."""
        if self.settings.instruction is not None:
            return self.settings.instruction
        states_confidence = self.settings.confidence == "stated"
        return default_instruction(choices, states_confidence=states_confidence, is_brief=is_brief)

    def ask(self, prompt: Prompt, stop: threading.Event | None = None) -> Call:
        source = self.settings.confidence
        fields = {"logprobs": True} if source == "logprobs" else {}
        # A request for each sample, since many servers ignore `n`.
        n_samples = self.settings.samples if source == "agreement" else 1
        replies = [
            self._client.reply(prompt.messages, fields, sample, stop) for sample in range(n_samples)
        ]
        answer = read_answer(replies, source, prompt.choices, prompt.question)
        if source == "logprobs" and answer.status == "answered":
            self._check_logprobs(replies[0])
        return Call(
            answer,
            input_tokens=_total(reply.input_tokens for reply in replies),
            output_tokens=_total(reply.output_tokens for reply in replies),
            dollars=_total(map(self._prices.of_reply, replies)) if self._prices else None,
            seconds=_total(reply.seconds for reply in replies),
        )

    def _check_logprobs(self, reply: Reply) -> None:
        """Stop before a whole run is paid for that can give no confidence."""
        if reply.tokens:
            self._has_given_logprobs = True
        if self._has_given_logprobs:
            return
        self._without_logprobs.append(reply)
        if len(self._without_logprobs) >= _REPLIES_TO_TELL:
            raise MetasenseError(
                f"{self.settings.model} at {self.settings.url} ignores the request for "
                "log-probabilities. Set confidence to stated or agreement."
            )


def _total(values: Iterable[float | None]) -> float | None:
    """None if any part is unknown."""
    total = 0.0
    for value in values:
        if value is None:
            return None
        total += value
    return total
