"""Write requests.csv: two simulated models answer 800 requests, and a judge marks each answer."""

from pathlib import Path

import numpy as np
import pandas as pd

N_ITEMS = 800
# Each kind of request, and the mean mark of the small and the large model on it.
REQUESTS = {
    "Where is my {}?": (0.9, 0.9),
    "Cancel the {} please": (0.9, 0.9),
    "Is the {} in stock?": (0.85, 0.85),
    "Why was I billed twice for the {}?": (0.35, 0.85),
}
GOODS = ["lamp", "desk", "kettle", "tent", "printer", "bicycle"]

rng = np.random.default_rng(0)
rows = []
for item in range(1, N_ITEMS + 1):
    request = rng.choice(list(REQUESTS))
    text = f"Order {1000 + item}. {request.format(rng.choice(GOODS))}"
    for expert, mean in zip(("small", "large"), REQUESTS[request], strict=True):
        mark = rng.binomial(4, mean) / 4
        rows.append({"item": item, "expert": expert, "quality": mark, "input": text})
pd.DataFrame(rows).to_csv(Path(__file__).with_name("requests.csv"), index=False)
