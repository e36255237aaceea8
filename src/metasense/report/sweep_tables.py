"""A sweep's table, as people read it."""

import pandas as pd

from metasense.report.markdown import with_interval

LEGEND = (
    "Accuracy is in percent after the burn-in. Gains are in points over the best single expert "
    "in hindsight, with 95% intervals."
)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text."""
    shown = {"Pool": table["pool"], "Policy": table["variant"]}
    for title in ("Accuracy", "Best single", "Oracle"):
        shown[title] = (100 * table[title.lower().replace(" ", "_")]).map("{:.1f}".format)
    for name in table.columns.intersection(["gain", "difference"]):
        shown[name.title()] = points(table, name)
    if table["cost"].notna().any():
        shown["Cost"] = table["cost"].map("{:.3g}".format)
        shown["Of best single's"] = (table["cost"] / table["best_single_cost"]).map("{:.0%}".format)
    for name in table.columns.intersection(["coverage", "error"]):
        shown[name.title()] = table[name].map("{:.1%}".format, na_action="ignore")
    return pd.DataFrame(shown)


def points(table: pd.DataFrame, name: str) -> pd.Series:
    """A column of fractions and its interval, as text in points."""
    rows = 100 * table[[name, f"{name}_lower", f"{name}_upper"]].to_numpy()
    return pd.Series(
        [with_interval(value, low, high, "+.1f") for value, low, high in rows], table.index
    )


def headline(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of the means and of the whole pool, or all rows where there are none such."""
    wide = table["pool"].str.startswith("mean of ") | (table["pool"] == "all")
    return table[wide] if wide.any() else table
