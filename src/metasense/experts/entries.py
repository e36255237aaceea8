"""An entry of the params' `experts`, as the settings of its back end."""

from typing import Annotated, Any

from pydantic import SerializeAsAny, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator

from metasense.experts.endpoint_settings import EndpointExpertSettings
from metasense.experts.settings import ExpertSettings


def _of_its_backend(given: Any, validate: ValidatorFunctionWrapHandler) -> ExpertSettings:
    if isinstance(given, dict) and given.get("backend") == "endpoint":
        return EndpointExpertSettings.model_validate(given)
    return validate(given)


ExpertEntry = Annotated[SerializeAsAny[ExpertSettings], WrapValidator(_of_its_backend)]


def expert_settings(entry: dict[str, Any]) -> ExpertSettings:
    return TypeAdapter(ExpertEntry).validate_python(entry)
