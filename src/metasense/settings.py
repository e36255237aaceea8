"""What every section of `params.yaml` is built from."""

from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from metasense.errors import MetasenseError


class Settings(BaseModel):
    """Strict, so that a misspelt key or `epochs: true` is an error and not a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


# Names become parts of paths, shell commands, DVC stage names and MLflow keys.
Name = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$", max_length=40)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Text = Annotated[str, Field(min_length=1)]


def _count(value: object, _: object) -> object:
    if value != "all" and not (type(value) is int and value >= 0):
        raise ValueError("must be a whole number from 0, or all")
    return value


Count = Annotated[int | Literal["all"], WrapValidator(_count)]


class HardwareSettings(Settings):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    threads: int | None = Field(None, ge=1)


S = TypeVar("S", bound=Settings)


def settings_from(kind: type[S], **values: Any) -> S:
    """Settings from a function's arguments, which may be NumPy's numbers."""
    plain = {name: v.item() if hasattr(v, "item") else v for name, v in values.items()}
    try:
        return kind(**plain)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            known = ", ".join(kind.model_fields)
            raise MetasenseError(f"There is no setting {first['loc'][0]}, only {known}.") from error
        cause = first["msg"].replace("Input should", "must")
        raise MetasenseError(f"{first['loc'][0]} {cause}, not {first['input']!r}.") from error
