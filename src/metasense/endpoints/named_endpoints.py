"""From the endpoints as a user names them to settings for each expert."""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from metasense.endpoints.settings import OPENAI_HOST, EndpointSettings
from metasense.errors import MetasenseError

EndpointSpec = str | Mapping[str, Any]
_LOCAL = re.compile(r"(localhost|127\.[\d.]+|\[::1\])(:|/|$)")


def named_endpoints(
    endpoints: EndpointSpec | Sequence[EndpointSpec],
    models: str | Sequence[str],
    shared: Mapping[str, Any],
) -> dict[str, EndpointSettings]:
    """The settings of each expert by its name. An endpoint's own keys win over `shared`."""
    listed = [endpoints] if isinstance(endpoints, str | Mapping) else list(endpoints)
    specs = [{"url": spec} if isinstance(spec, str) else dict(spec) for spec in listed]
    specs = _with_models(specs, [models] if isinstance(models, str) else list(models))
    named: dict[str, EndpointSettings] = {}
    hosts_of_the_shared_key = set()
    for spec in specs:
        name = str(spec.pop("name", spec["model"]))
        if name in named:
            raise MetasenseError(f"Two endpoints are named {name}. Give one name=OTHER.")
        named[name] = _settings(spec, shared)
        if shared.get("key_variable") and "key_variable" not in spec:
            hosts_of_the_shared_key.add(urlsplit(named[name].url).netloc)
    if len(hosts_of_the_shared_key) > 1:
        raise MetasenseError(
            f"One key would go to {' and '.join(sorted(hosts_of_the_shared_key))}. "
            "Give each endpoint that needs a key its own key_variable=NAME."
        )
    return named


def _with_models(specs: list[dict[str, Any]], models: list[str]) -> list[dict[str, Any]]:
    """Endpoints without a model take `models`: one each if they are as many, or else all."""
    n_bare = sum("model" not in spec for spec in specs)
    if not specs or (n_bare and not models):
        raise MetasenseError("Name an endpoint and its model, as in --endpoint URL --model NAME.")
    if models and not n_bare:
        raise MetasenseError(f"Each endpoint has a model already, so {models[0]} has no endpoint.")
    waiting, completed = iter(models), []
    for spec in specs:
        if "model" in spec:
            completed.append(spec)
        elif n_bare == len(models):
            completed.append(spec | {"model": next(waiting)})
        else:
            completed += [spec | {"model": model} for model in models]
    return completed


def _settings(spec: Mapping[str, Any], shared: Mapping[str, Any]) -> EndpointSettings:
    keys = {**shared, **spec}
    try:
        keys["request"] = {**shared.get("request", {}), **spec.get("request", {})}
        keys["url"] = _base_url(str(keys.get("url", "")))
        is_openai = urlsplit(keys["url"]).hostname == OPENAI_HOST
    except (TypeError, ValueError):
        raise MetasenseError("request must be a dict, and url like https://host/v1.") from None
    if is_openai and "key_variable" not in keys:
        keys["key_variable"] = "OPENAI_API_KEY"
    try:
        return EndpointSettings(**keys)
    except ValidationError as error:
        raise MetasenseError(f"{_cause(error)}.") from None


def _base_url(url: str) -> str:
    """People also give `localhost:8000`, or the whole address of the route."""
    url = url.strip().rstrip("/")
    if "://" not in url:
        url = f"{'http' if _LOCAL.match(url) else 'https'}://{url}"
    if url.endswith("/chat/completions"):
        return url.removesuffix("/chat/completions")
    return url if urlsplit(url).path else f"{url}/v1"


def _cause(error: ValidationError) -> str:
    """Without the value, which may be a key."""
    first = error.errors()[0]
    key = str(first["loc"][0]) if first["loc"] else ""
    if first["type"] == "extra_forbidden":
        known = ", ".join(["name", *EndpointSettings.model_fields])
        return f"An endpoint has no key {key}, only {known}. A field of the request is request.NAME"
    cause = first["msg"].replace("Input should", "must").removeprefix("Value error, ")
    return f"{key} {cause}".strip()
