"""How the whole service did, from its journal."""

from typing import Any

import pandas as pd

from metasense.gateway.export import JournalTable
from metasense.stats.estimates import mean_estimate


def summary_of(table: JournalTable) -> dict[str, Any]:
    """A share is a `value` with its 95% interval and its `n`, or None without any item."""
    rows = table.frame
    items = rows.drop_duplicates("item")
    graded = items.dropna(subset="decision_correct")
    given, stated = graded[~graded["abstained"]], graded.dropna(subset="p_correct")
    return {
        "decisions": len(items),
        "graded": len(graded),
        "unanswered": sum(not attempt.has_answer for attempt in table.attempts),
        "chosen": rows.loc[rows["selected"], "expert"].value_counts().to_dict(),
        "coverage": _share(~items["abstained"]),
        "accuracy": _share(graded["decision_correct"]),
        "error": _share(1 - given["decision_correct"]),
        "max_error": table.max_error,
        "mean_p_correct": float(stated["p_correct"].mean()),
        "accuracy_with_p_correct": _share(stated["decision_correct"]),
        "mean_cost": float(items["decision_cost"].mean()),
        "budget": table.budget,
        "dollars": sum(attempt.dollars for attempt in table.attempts),
    }


def _share(values: pd.Series) -> dict[str, float] | None:
    if values.empty:
        return None
    numbers = values.to_numpy(float)
    estimate = mean_estimate(numbers == 1 if values.isin([0, 1]).all() else numbers)
    return {
        "value": estimate.value,
        "lower": estimate.lower,
        "upper": estimate.upper,
        "n": len(values),
    }
