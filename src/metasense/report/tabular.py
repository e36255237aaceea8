"""Result tables for terminals and spreadsheets. Users' text stays text in both."""

import re
import unicodedata

import pandas as pd
from tabulate import tabulate

from metasense.report.markdown import with_interval

_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def for_terminal(table: pd.DataFrame) -> str:
    """Aligned columns, with floats to three places."""

    def show(cell: object) -> str:
        if isinstance(cell, float):
            return "–" if pd.isna(cell) else f"{cell:.3f}"
        return printable(_text(cell))

    numeric = map(pd.api.types.is_numeric_dtype, table.dtypes)
    return tabulate(
        table.map(show).to_numpy().tolist(),
        headers=[show(name) for name in table],
        colalign=["right" if is_number else "left" for is_number in numeric],
        disable_numparse=True,
    )


def with_intervals(table: pd.DataFrame, name: str, spec: str) -> pd.Series | list[str]:
    """The column's values, each with its interval where it has one."""
    if f"{name}_lower" not in table:
        return table[name]
    rows = table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    return [
        f"{value:{spec}}"
        if pd.isna(lower) and pd.notna(value)
        else with_interval(value, lower, upper, spec)
        for value, lower, upper in rows
    ]


def printable(text: str) -> str:
    """Control characters become escapes. Spaces stay, the wide one of Japanese names too."""
    return "".join(
        c if c.isprintable() or unicodedata.category(c) == "Zs" else repr(c)[1:-1] for c in text
    )


def as_csv(table: pd.DataFrame) -> str:
    """A quote goes before text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        if not isinstance(cell, str | list):
            return cell
        text = _text(cell)
        risky = text.startswith(tuple("=+-@\t\r")) and not _PLAIN_NUMBER.fullmatch(text)
        return f"'{text}" if risky else text

    return table.map(guard).rename(columns=guard).to_csv(index=False, lineterminator="\n")


def _text(cell: object) -> str:
    return " ".join(cell) if isinstance(cell, list) else str(cell)
