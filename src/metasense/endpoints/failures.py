"""What an endpoint's error means: try again, give up on the prompt, or stop the run."""

import json
import math
from dataclasses import dataclass
from typing import Any

from metasense.errors import MetasenseError, TransientError, is_transient_status

_OUT_OF_CREDIT = {"insufficient_quota", "billing_hard_limit_reached", "billing_not_active"}
_ABOUT_THE_PROMPT = {
    *("content_filter", "content_policy_violation", "invalid_prompt"),
    *("context_length_exceeded", "exceed_context_size_error", "string_above_max_length"),
}
# OpenRouter's moderation answers 403.
_REJECTIONS = (400, 403, 413, 422)
_KEY_STATUSES = (401, 403)
_PROMPT_FIELDS = ("messages", "prompt", "input")
_LONGEST_MESSAGE = 300
_LONGEST_WAIT_SECONDS = 120


@dataclass
class RequestFailure(Exception):
    """One try that brought no completion. Its texts are the server's, with the key taken out."""

    status: int | None  # None where nothing came back
    message: str = ""
    code: str = ""
    kind: str = ""
    param: str = ""
    retry_after: float | None = None

    @classmethod
    def from_response(
        cls, status: int, content: str, retry_after: str | None, key: str | None
    ) -> "RequestFailure":
        error = _error_object(content)

        def field(name: str) -> str:
            text = str(error.get(name) or "")
            text = text.replace(key, "[key]") if key else text
            return "".join(c if c.isprintable() else " " for c in text[:_LONGEST_MESSAGE])

        if status == 200 and isinstance(error.get("code"), int):
            status = error["code"]  # a gateway that had sent its headers before the model failed
        # Servers echo parts of a wrong key.
        message = "" if status in _KEY_STATUSES else field("message") or field("detail")
        return cls(
            status, message, field("code"), field("type"), field("param"), _seconds(retry_after)
        )

    @property
    def is_transient(self) -> bool:
        if {self.code, self.kind} & _OUT_OF_CREDIT:
            return False
        return self.status is None or is_transient_status(self.status)

    @property
    def blames_the_prompt(self) -> bool:
        return bool({self.code, self.kind} & _ABOUT_THE_PROMPT)

    @property
    def may_be_the_prompts(self) -> bool:
        names_another_field = self.param and not self.param.startswith(_PROMPT_FIELDS)
        return self.status in _REJECTIONS and not names_another_field

    def __str__(self) -> str:
        if self.status is None:
            return self.message
        named = {"error.code": self.code or self.kind, "error.param": self.param}
        details = "".join(f", {name} {value}" for name, value in named.items() if value)
        said = f": {self.message.strip().rstrip('.')}" if self.message else ""
        return f"status {self.status}{details}{said}"

    def as_error(self, address: str, model: str) -> MetasenseError:
        kind = TransientError if self.is_transient else MetasenseError
        verb = "did not answer:" if self.status is None else "answered with"
        return kind(f"{model} at {address} {verb} {self}.{self._advice()}")

    def _advice(self) -> str:
        if self.status is None:
            return " Check url, and that the server is running."
        if self.status in _KEY_STATUSES:
            return " Check the key, in the environment variable that key_variable names."
        if self.status == 404 or 300 <= self.status < 400:
            return " Check url and model."
        if self.status in _REJECTIONS and "logprobs" in f"{self.param} {self.message}".lower():
            return " Without log-probabilities, set confidence to stated or agreement."
        if self.status in _REJECTIONS:
            return " Check the fields in `request`."
        return ""


def _error_object(content: str) -> dict[str, Any]:
    """Empty for a page of HTML, and the like."""
    try:
        body = json.loads(content)
    except ValueError:
        return {}
    if isinstance(body, list) and body:
        body = body[0]  # as Gemini wraps it
    error = body.get("error", body) if isinstance(body, dict) else {}
    return error if isinstance(error, dict) else {"message": error}


def _seconds(retry_after: str | None) -> float | None:
    try:
        seconds = float(retry_after or "")
    except ValueError:
        return None
    return min(max(seconds, 0), _LONGEST_WAIT_SECONDS) if math.isfinite(seconds) else None
