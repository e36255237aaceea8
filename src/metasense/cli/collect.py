"""`metasense collect`"""

import json
import math
from argparse import Namespace
from typing import Any

import pandas as pd

from metasense.endpoints.collection import collect
from metasense.errors import MetasenseError
from metasense.report.tabular import for_terminal

_TEXT_KEYS = ("name", "model", "key_variable", "instruction")


def run(arguments: Namespace) -> None:
    given = dict(vars(arguments))
    del given["command"]
    given["endpoint"] = [_endpoint(*words) for words in arguments.endpoint]
    given["columns"] = dict(given.pop("column", []))
    given["request"] = {field: _value(text) for field, text in given.get("request", [])}
    trials = collect(**given)
    print(for_terminal(_by_expert(trials)))
    print(f"\nThe trials are in {arguments.out}.")


def _endpoint(url: str, *words: str) -> dict[str, Any]:
    keys: dict[str, Any] = {"url": url, "request": {}}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals:
            key, text = "model", word
        if key.startswith("request."):
            keys["request"][key.removeprefix("request.")] = _value(text)
            continue
        key = key.replace("-", "_")
        if key in keys:
            raise MetasenseError(
                f"--endpoint takes a URL, one model and pairs such as request.temperature=0, and "
                f"has its {key} twice. Repeat --endpoint for another model."
            )
        keys[key] = text if key in _TEXT_KEYS else _value(text)
    return keys


def _value(text: str) -> Any:
    """JSON, such as 0.5, true or ["a"], or else the text itself."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return float(text) if text.startswith(".") and text[1:].isdecimal() else text


def _by_expert(trials: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "expert": name,
            "answered": int((rows["status"] == "answered").sum()),
            "accuracy": float(rows["correct"].astype(float).mean()),
            "mean_confidence": rows["confidence"].mean(),
            "tokens": _total(rows["input_tokens"] + rows["output_tokens"], ",d"),
            "dollars": _total(rows["dollars"], ".4f"),
            "mean_seconds": rows["seconds"].mean(),
        }
        for name, rows in trials.groupby("expert", sort=False)
    )
    return table.dropna(axis="columns", how="all")


def _total(values: pd.Series, spec: str) -> str | float:
    return format(values.sum(), spec) if values.count() else math.nan
