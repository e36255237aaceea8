"""An application's chat request, and what each endpoint is sent for it."""

from dataclasses import dataclass
from typing import Any

from metasense.endpoints.messages import text_of, with_instruction
from metasense.endpoints.prompt import default_instruction, listed_choices
from metasense.endpoints.settings import ConfidenceSource, EndpointSettings
from metasense.gateway.refusal import Refusal

_OURS = ("model", "stream", "stream_options")  # fields that are not passed on as they are


@dataclass(frozen=True)
class Call:
    """What to send to one endpoint: a body, or one for each sample.

    `source` is None where this request leaves no way to a confidence.
    """

    bodies: list[dict[str, Any]]
    source: ConfidenceSource | None


class ChatRequest:
    """Only what the gateway reads is checked. The endpoints judge the rest.

    Attributes:
        question: The text of the user's last message, which is the item's input.
        choices: The last that the user or the system listed, by their letters.
    """

    def __init__(self, body: dict[str, Any]) -> None:
        self._body = body
        messages = body.get("messages")
        if not (isinstance(messages, list) and messages and all(map(_is_message, messages))):
            raise _bad("messages must be a list of one or more objects, each with a role.")
        if body.get("n") not in (None, 1):
            raise _bad("n must be 1, since the gateway chooses one answer.")
        if not isinstance(body.get("stream_options") or {}, dict):
            raise _bad("stream_options must be an object.")
        places = [place for place, message in enumerate(messages) if message["role"] == "user"]
        self._last_user = places[-1] if places else len(messages) - 1
        try:
            self.question = text_of(messages[self._last_user])
            self.choices = _latest_choices(messages)
        except ValueError as error:
            raise _bad(f"In messages, {error}.") from None

    @property
    def streams(self) -> bool:
        return bool(self._body.get("stream"))

    @property
    def streams_usage(self) -> bool:
        return bool((self._body.get("stream_options") or {}).get("include_usage"))

    @property
    def wants_logprobs(self) -> bool:
        return bool(self._body.get("logprobs"))

    @property
    def offers_tools(self) -> bool:
        return bool(self._body.get("tools") or self._body.get("functions"))

    def call_for(self, endpoint: EndpointSettings) -> Call:
        source = self._source(endpoint)
        fields = {name: value for name, value in self._body.items() if name not in _OURS}
        if source == "logprobs":
            fields["logprobs"] = True
        instruction = endpoint.instruction
        if instruction is None:
            # The form of the answer is the application's, so we ask at most for a confidence.
            states_confidence = source == "stated"
            instruction = default_instruction(
                {}, states_confidence=states_confidence, is_brief=False
            )
        if instruction:
            fields["messages"] = messages = list(fields["messages"])
            messages[self._last_user] = with_instruction(messages[self._last_user], instruction)
        fields |= {"model": endpoint.model, **endpoint.request}
        body = {name: value for name, value in fields.items() if value is not None}
        n_samples = endpoint.samples if source == "agreement" else 1
        return Call([_sample(body, number) for number in range(n_samples)], source)

    def _source(self, endpoint: EndpointSettings) -> ConfidenceSource | None:
        fields = self._body | endpoint.request
        if endpoint.confidence == "agreement" and (
            fields.get("temperature") == 0 or fields.get("top_k") == 1
        ):
            return None  # the samples would all agree, and pass for certainty
        is_text = fields.get("response_format") in (None, {"type": "text"})
        if endpoint.confidence == "stated" and endpoint.instruction is None and not is_text:
            return None  # JSON has no room for our line
        return endpoint.confidence


def _latest_choices(messages: list[dict[str, Any]]) -> dict[str, str]:
    for message in reversed(messages):
        if message["role"] in ("user", "system", "developer"):
            listed = listed_choices(text_of(message))
            if {"A", "B"} <= listed.keys():
                return listed
    return {}


def _sample(body: dict[str, Any], number: int) -> dict[str, Any]:
    """With one seed, all samples would be the same."""
    return body | {"seed": body["seed"] + number} if isinstance(body.get("seed"), int) else body


def _is_message(message: object) -> bool:
    return isinstance(message, dict) and isinstance(message.get("role"), str)


def _bad(message: str) -> Refusal:
    return Refusal(400, "invalid_request", message)
