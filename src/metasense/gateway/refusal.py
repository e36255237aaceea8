"""A request that is not served, and the status that says why."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from metasense.errors import MetasenseError, TransientError

log = logging.getLogger(__name__)


class Refusal(MetasenseError):
    """It is sent in the form of OpenAI's errors, where `code` is for programs to tell it by."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def as_json(self) -> dict[str, object]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}


def invalid(message: str) -> Refusal:
    return Refusal(422, "invalid_request", message)


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TransientError):
        return Refusal(503, "journal_failed", f"{error} Try again later.")
    if isinstance(error, MetasenseError):
        log.warning("%s", error)
        return Refusal(500, "internal_error", str(error))
    log.error("A request failed.\n%s", "".join(traceback.format_exception(error)))
    return Refusal(500, "internal_error", "The gateway failed. Its log has the cause.")


@contextmanager
def blaming_request() -> Iterator[None]:
    """Around checks that change nothing: what they raise is the request's fault."""
    try:
        yield
    except MetasenseError as error:
        raise invalid(str(error)) from error
