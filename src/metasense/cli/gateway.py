"""`metasense gateway`"""

from argparse import Namespace
from typing import Any

from metasense.cli.endpoint_words import endpoint_keys, json_or_text
from metasense.errors import MetasenseError
from metasense.gateway.server import serve
from metasense.gateway.settings import GatewaySettings
from metasense.gateway.state import own_classes
from metasense.settings import settings_from


def run(arguments: Namespace) -> None:
    given: dict[str, Any] = dict(vars(arguments))
    for name in ("command", "state", "arbiter", "replace", "policy", "abstention"):
        del given[name]
    options = {name: given.pop(name) for name in GatewaySettings.model_fields if name in given}
    endpoints = [endpoint_keys(*words) for words in given.pop("endpoint")]
    models = given.pop("model")
    for_chat = {*given, *options.keys() & {"daily_dollars", "cost", "withhold"}}
    if not endpoints and (for_chat or models):
        flag = min(for_chat or ["model"]).replace("_", "-")
        raise MetasenseError(f"--{flag} is for chat requests, so it needs --endpoint.")
    given["request"] = {field: json_or_text(text) for field, text in given.get("request", [])}
    serve(
        arguments.state,
        arguments.arbiter,
        settings_from(GatewaySettings, **options),
        classes=own_classes(arguments.policy, arguments.abstention),
        endpoints=endpoints,
        models=models,
        for_all_endpoints=given,
        replace=arguments.replace,
    )
