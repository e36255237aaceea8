"""Score the language models' confidences beside their baselines."""

from typing import Any

import pandas as pd

from metasense.calibration.comparison import ALL_DOMAINS, compare, with_baselines
from metasense.calibration.metrics import reliability
from metasense.files import atomic, write_text
from metasense.report.calibration import comparison_document, plot_reliability
from metasense.stages import paths
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params
from metasense.trials.table import read_trials


def run(params: Params) -> Outcome:
    settings = params.calibration
    comparisons, curves = [], {}
    metrics: dict[str, Any] = {}
    with atomic(paths.CALIBRATION) as folder:
        for model in params.llm.models:
            kinds = ["base", "tuned"] if model in params.llm.tune else ["base"]
            answers = pd.concat(read_trials(paths.answers(model, kind)).frame for kind in kinds)
            systems = with_baselines(answers)
            comparison = compare(systems, settings).assign(model=model)
            comparisons.append(comparison)
            overall = comparison[comparison["domain"] == ALL_DOMAINS]
            metrics[model] = overall.pivot(
                index="metric", columns="system", values="value"
            ).to_dict()

            bins = {
                name: reliability(
                    t["confidence"].to_numpy(), t["correct"].to_numpy(), settings.bins
                )
                for name, t in systems.groupby("expert", sort=False)
                if not name.endswith("_constant")
            }
            plot_reliability(bins, f"Reliability of {model}", folder / f"{model}.png")
            accuracy = pd.DataFrame({name: rows["accuracy"] for name, rows in bins.items()})
            curves[f"accuracy_by_confidence_bin/{model}"] = accuracy
        table = pd.concat(comparisons)
        write_text(folder / paths.COMPARISON.name, table.to_csv(index=False))
        write_text(folder / "comparison.md", comparison_document(table))
    return Outcome({"calibration": settings}, metrics, curves, [paths.CALIBRATION])
