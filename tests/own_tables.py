"""Small tables of the kinds that users bring."""

import numpy as np
import pandas as pd


def customers(n_rows, seed=0):
    """Numbers, a category with gaps and an id. Those who spend little tend to leave."""
    rng = np.random.default_rng(seed)
    spend = rng.normal(50, 15, n_rows).round(2)
    return pd.DataFrame(
        {
            "customer_id": [f"c{number}" for number in rng.permutation(n_rows)],
            "age": rng.integers(18, 80, n_rows),
            "spend": spend,
            "plan": rng.choice(["basic", "café", None], n_rows),
            "churned": np.where(spend + rng.normal(0, 12, n_rows) < 45, "yes", "no"),
        }
    )


def reviews(n_rows, seed=0):
    """Words that lean to one of two classes, among many that do not."""
    rng = np.random.default_rng(seed)
    leaning = {"good": ["fine", "great", "lovely"], "bad": ["poor", "awful", "broken"]}
    plain = [f"word{number}" for number in range(40)]
    labels = rng.choice(list(leaning), n_rows)
    texts = [
        " ".join(rng.choice(plain + 4 * leaning[label] + leaning["good"] + leaning["bad"], 6))
        for label in labels
    ]
    return pd.DataFrame({"review": texts, "stars": labels})


def sums(n_rows):
    """Questions with four choices, and every third without."""
    rows = []
    for number in range(n_rows):
        first, second = divmod(number, 10)
        right = first + second
        choices = [str(right + offset) for offset in range(4)] if number % 3 else []
        rows.append({"question": f"{first} + {second}?", "choices": choices, "answer": str(right)})
    return pd.DataFrame(rows)
