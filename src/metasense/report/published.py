"""The papers' own figures. They are shown beside ours as theirs, and are never computed with."""

from metasense.report.markdown import table

# Best single model, then the framework, in percent at each checkpoint.
_SELECTION = {
    ("Table 1, CIFAR-10", (300, 700, 1000)): {
        "AlexNet+ViT": [(62.4, 69.5), (64.8, 66.2), (62.4, 65.9)],
        "AlexNet+GoogLeNet": [(62.7, 70.6), (57.7, 57.5), (56.8, 58.4)],
        "EfficientNet+ViT": [(67.7, 75.9), (66.4, 68.0), (66.4, 67.8)],
        "EfficientNet+GoogLeNet": [(54.8, 59.0), (53.6, 55.8), (54.8, 57.3)],
    },
    ("Table 2, CIFAR-10 and PACS", (1500, 2500, 4000)): {
        "MetaCLIP+SigLIP": [(98.7, 99.0), (98.7, 98.6), (98.4, 98.5)],
        "CLIP+ALIGN": [(94.2, 96.0), (94.8, 96.2), (94.8, 95.8)],
    },
}
_CALIBRATION = {
    "Llama-3-8B, base": (0.837, 0.138, 0.252),
    "Llama-3-8B, tuned": (0.853, 0.122, 0.224),
    "Phi-3-mini, base": (0.820, 0.155, 0.274),
    "Phi-3-mini, tuned": (0.847, 0.128, 0.231),
}
_HEADING = "## The paper's figures (theirs, not measured here)"


def selection_paper() -> list[str]:
    blocks = [_HEADING, "Best single model → their framework, on their models and data."]
    for (title, checkpoints), pairs in _SELECTION.items():
        rows = [
            {title: pair}
            | {f"{n} trials": f"{a} → {b}" for n, (a, b) in zip(checkpoints, cells, strict=True)}
            for pair, cells in pairs.items()
        ]
        blocks.append(table(rows))
    return blocks


def calibration_paper() -> list[str]:
    rows = [
        {"Table 2": name, "Accuracy": f"{accuracy:.3f}", "Brier": f"{brier}", "ECE": f"{ece}"}
        for name, (accuracy, brier, ece) in _CALIBRATION.items()
    ]
    return [_HEADING, table(rows)]
