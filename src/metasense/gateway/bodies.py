"""The requests' JSON, and what is wrong with it."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from metasense.errors import first_line
from metasense.gateway.refusal import Refusal, invalid
from metasense.selection.answers import Answer, Key

LONGEST_NAME = 200
_ANSWER_FIELDS = tuple(Answer.__dataclass_fields__)


def _name(value: Any) -> Any:
    if type(value) not in (str, int) or not 0 < len(str(value)) <= LONGEST_NAME:
        raise ValueError(f"must be a whole number, or a text of 1 to {LONGEST_NAME} characters")
    return value


def _answer(value: Any) -> Any:
    """The arbiter checks the values."""
    if isinstance(value, dict):
        if unknown := value.keys() - set(_ANSWER_FIELDS):
            raise ValueError(f"has no field {min(unknown)}, only {', '.join(_ANSWER_FIELDS)}")
    elif type(value) not in (int, float, type(None)):
        raise ValueError("must be a confidence, null, or an object with a confidence")
    return value


Name = Annotated[Any, AfterValidator(_name)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ChooseRequest(_Body):
    """The arguments of `Arbiter.choose`."""

    answers: dict[str, Annotated[Any, AfterValidator(_answer)]]
    item: Name | None = None
    input: Any = None

    def given_answers(self, classes: Sequence[Key]) -> dict[str, Answer | float | None]:
        answers = dict(self.answers)
        for name, given in answers.items():
            if isinstance(given, dict):
                prediction = as_class(given.get("prediction"), classes)
                answers[name] = Answer(**given | {"prediction": prediction})
        return answers


class FeedbackRequest(_Body):
    """The arguments of `Arbiter.learn`."""

    item: Name
    correct: Any = None
    label: Any = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        outcomes = self.correct.values() if isinstance(self.correct, dict) else [self.correct]
        if self.label is None and all(outcome is None for outcome in outcomes):
            raise ValueError("Feedback needs correct or label")
        if not all(v is None or (isinstance(v, int | float) and 0 <= v <= 1) for v in outcomes):
            raise ValueError("correct must be true or false, or a quality from 0 to 1")
        if not (self.label is None or isinstance(self.label, str | int)) or self.label == "":
            raise ValueError("label must be text or a whole number")
        return self


B = TypeVar("B", bound=_Body)


def as_class(value: Any, classes: Sequence[Key]) -> Any:
    """An arbiter that was taught from a file has class 3 as "3"."""
    is_text_there = type(value) is int and value not in classes and str(value) in classes
    return str(value) if is_text_there else value


def json_object(content: bytes) -> dict[str, Any]:
    try:
        body = json.loads(content)
    except (RecursionError, ValueError) as error:
        raise Refusal(400, "invalid_json", f"The body is not JSON: {first_line(error)}.") from None
    if not isinstance(body, dict):
        raise invalid("The body must be a JSON object.")
    return body


def parsed(kind: type[B], content: bytes) -> B:
    try:
        return kind.model_validate(json_object(content))
    except ValidationError as error:
        # A misspelt field is also a missing one, and the spelling is the better hint.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        raise invalid(f"There is no field {place}, only {', '.join(kind.model_fields)}.")
    if first["type"] == "missing":
        raise invalid(f"The body needs {place}.")
    cause = first["msg"].replace("Input should", "must").removeprefix("Value error, ")
    raise invalid(f"{place} {cause}.".strip())
