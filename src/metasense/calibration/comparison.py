"""Compare the confidences of one language model, base and tuned, on held-out questions."""

import numpy as np
import pandas as pd
from scipy.special import expit

from metasense.calibration.metrics import METRICS, all_metrics
from metasense.calibration.scaling import Platt
from metasense.calibration.settings import CalibrationSettings
from metasense.intervals import item_resamples, percentile_interval
from metasense.trials.table import Stream, TrialTable

BASELINE = "base_platt"
ALL_DOMAINS = "all"


def with_baselines(answers: pd.DataFrame) -> pd.DataFrame:
    """The test rows of each system, and of baselines that are fitted on the validation rows.

    `expert` is the system: `base_softmax`, and `tuned_softmax` and `tuned_head` if there are any.
    """
    systems = []
    for name, rows in answers.groupby("expert", sort=False):
        fit_on, test = rows[rows["split"] == "validation"], rows[rows["split"] == "test"]
        systems.append(test)
        weights, source = name.split("_")
        if source == "softmax":
            platt = Platt.fit(fit_on["score"].to_numpy(), fit_on["correct"].to_numpy())
            score = platt.log_odds(test["score"].to_numpy())
            systems += [
                test.assign(expert=f"{weights}_platt", confidence=expit(score), score=score),
                test.assign(
                    expert=f"{weights}_constant", confidence=fit_on["correct"].mean(), score=0.0
                ),
            ]
    return pd.concat(systems, ignore_index=True)


def compare(systems: pd.DataFrame, settings: CalibrationSettings) -> pd.DataFrame:
    """A row for each domain, system and metric: its value, and its difference from BASELINE."""
    domains = dict(list(systems.groupby("domain", sort=False)))
    groups = {ALL_DOMAINS: systems} | (domains if len(domains) > 1 else {})
    return pd.concat(
        _compare(TrialTable(rows).stream(), settings).assign(domain=domain)
        for domain, rows in groups.items()
    ).reset_index(drop=True)


def _compare(stream: Stream, settings: CalibrationSettings) -> pd.DataFrame:
    def measure(rows: np.ndarray) -> list[np.ndarray]:
        columns = stream.confidence[rows].T, stream.score[rows].T, stream.correct[rows].T
        return [all_metrics(c, s, o, settings.bins) for c, s, o in zip(*columns, strict=True)]

    values = np.array(measure(np.arange(len(stream))))
    resampled = np.array([measure(rows) for rows in item_resamples(len(stream), settings.seed)])
    baseline = stream.experts.index(BASELINE)
    return pd.DataFrame(
        [
            (
                *(system, metric, len(stream), values[s, m]),
                *percentile_interval(resampled[:, s, m]),
                values[s, m] - values[baseline, m],
                *percentile_interval(resampled[:, s, m] - resampled[:, baseline, m]),
            )
            for s, system in enumerate(stream.experts)
            for m, metric in enumerate(METRICS)
        ],
        columns=[
            *("system", "metric", "n_questions", "value", "lower", "upper"),
            *("difference", "difference_lower", "difference_upper"),
        ],
    )
