"""Write inbox/: two simulated models sort 900 tickets, and the last 300 are harder.

The first 400 get labels. The two exports of the traffic overlap by 100 tickets.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

N_ITEMS, FIRST_HARD = 900, 601
CLASSES = np.array(["billing", "delivery", "returns", "other"])
SKILLS = {"small": (1.9, 1.0), "large": (2.4, 2.2)}  # on the usual tickets, and on the hard ones

rng = np.random.default_rng(0)
items = np.arange(1, N_ITEMS + 1)
labels = rng.integers(len(CLASSES), size=N_ITEMS)
parts = []
for expert, (usual, hard) in SKILLS.items():
    skill = np.where(items < FIRST_HARD, usual, hard)[:, None]
    evidence = rng.normal(skill * np.eye(len(CLASSES))[labels])
    probabilities = softmax(skill * evidence, axis=1)
    predicted = probabilities.argmax(axis=1)
    columns = {"confidence": probabilities.max(axis=1).round(3), "prediction": CLASSES[predicted]}
    parts.append(pd.DataFrame({"item": items, "expert": expert, **columns}))
    print(f"{expert} is right on {(predicted == labels)[-250:].mean():.3f} of the last 250.")
traffic = pd.concat(parts).sort_values("item", kind="stable")

(folder := Path(__file__).with_name("inbox")).mkdir(exist_ok=True)
traffic[traffic["item"] <= 500].to_csv(folder / "traffic-1.csv", index=False)
traffic[traffic["item"] > 400].to_csv(folder / "traffic-2.csv", index=False)
known = pd.DataFrame({"item": items, "label": CLASSES[labels]})[:400]
known.to_csv(folder / "labels-1.csv", index=False)
