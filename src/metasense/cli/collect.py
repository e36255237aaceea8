"""`metasense collect`"""

import math
from argparse import Namespace

import pandas as pd

from metasense.cli.endpoint_words import endpoint_keys, json_or_text
from metasense.endpoints.collection import collect
from metasense.report.tabular import for_terminal


def run(arguments: Namespace) -> None:
    given = dict(vars(arguments))
    del given["command"]
    given["endpoint"] = [endpoint_keys(*words) for words in arguments.endpoint]
    given["columns"] = dict(given.pop("column", []))
    given["request"] = {field: json_or_text(text) for field, text in given.get("request", [])}
    trials = collect(**given)
    print(for_terminal(_by_expert(trials)))
    print(f"\nThe trials are in {arguments.out}.")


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
