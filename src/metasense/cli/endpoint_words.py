"""Read the words that follow `--endpoint`."""

import json
from typing import Any

from metasense.errors import MetasenseError

_TEXT_KEYS = ("name", "model", "key_variable", "instruction")


def endpoint_keys(url: str, *words: str) -> dict[str, Any]:
    keys: dict[str, Any] = {"url": url, "request": {}}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            key, text = "model", word
        if key.startswith("request."):
            keys["request"][key.removeprefix("request.")] = json_or_text(text)
            continue
        key = key.replace("-", "_")
        if key in keys:
            raise MetasenseError(
                f"--endpoint takes a URL, one model and pairs such as request.temperature=0, and "
                f"has its {key} twice. Repeat --endpoint for another model."
            )
        keys[key] = text if key in _TEXT_KEYS else json_or_text(text)
    return keys


def json_or_text(text: str) -> Any:
    """JSON, such as 0.5, true or ["a"], or else the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return float(text) if text.startswith(".") and text[1:].isdecimal() else text
