"""Compare all of one language model's systems on held-out questions, in and out of domain."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from metasense.calibration.settings import CalibrationSettings
from metasense.llm.study.baselines import UNIFORM, conformal_table, gated, with_baselines
from metasense.llm.study.comparison import SystemComparison
from metasense.measures.sample import Sample
from metasense.measures.table import measures_named

IN_DOMAIN, OUT_OF_DOMAIN = "in domain", "out of domain"
UNCALIBRATED, BEST_SCALED, FROZEN_HEAD = "base_softmax", "best scaled", "frozen_head"
SAME_LABELS = "same labels"
# A system of the learning curve has its number of labels in its name.
ON_THE_CURVE = re.compile(r"(?:frozen_head|base_platt)_(\d+)")
_PROMPTED = ["prompted_judged", "prompted_stated"]
_SCALED = ["base_temperature", "base_platt", "base_constant", *(f"{p}_platt" for p in _PROMPTED)]
_GATES = np.arange(21) / 20


@dataclass(frozen=True)
class Study:
    """The results for one language model. A system is its weights and a source of confidence.

    Attributes:
        systems: The test trials of every system. `group` says whether each is in domain.
        values: Each measure with its interval, by group and system.
        differences: Paired ones from each reference system, whose `role` says why it is one.
        conformal: The coverage and size of conformal sets.
        gates: Some measures of each head at each threshold of the attention gate.
    """

    systems: pd.DataFrame
    values: pd.DataFrame
    differences: pd.DataFrame
    conformal: pd.DataFrame
    gates: pd.DataFrame


def run_study(
    answers: pd.DataFrame,
    trained_on: set[str],
    paper_recipes: list[str],
    settings: CalibrationSettings,
) -> Study:
    """Measure and compare the systems. Out of domain, each benchmark counts alike.

    Args:
        answers: The stored answers of one model's systems, on validation and test questions.
        trained_on: The benchmarks that are in domain, whose questions are pooled.
        paper_recipes: The fine-tunes that follow the paper, and so get its scaling and its gate.
        settings: The `calibration` section of the params.
    """
    names = answers["expert"].unique()
    heads = [head for name in paper_recipes if (head := f"{name}_head") in names]
    hosted = [name for name in names if name.startswith("hosted_")]
    systems = with_baselines(answers, scaled_too=_PROMPTED + heads + hosted, gate=settings.gate)
    # Attention's raw signals are shown for the base model alone.
    raw = systems["expert"].str.contains(r"^(?!base_|hosted_).*_(?:attention|consensus)$")
    systems = systems[~raw]
    both_forms = systems.groupby("domain")["form"].transform("nunique") > 1
    named_free = both_forms & (systems["form"] == "free")
    benchmark = systems["domain"].mask(named_free, systems["domain"] + " (free)")
    inside = systems["domain"].isin(trained_on)
    systems = systems.assign(benchmark=benchmark, group=np.where(inside, IN_DOMAIN, OUT_OF_DOMAIN))

    apart = {
        name: _compared(rows, settings, number)
        for number, (name, rows) in enumerate(systems.groupby("benchmark", sort=False), 1)
    }
    groups = {IN_DOMAIN: _compared(systems[inside], settings, 0)} if inside.any() else {}
    if outside := [apart[name] for name in benchmark[~inside].unique()]:
        groups[OUT_OF_DOMAIN] = SystemComparison.mean_of(outside)
    groups |= apart
    return Study(
        systems,
        pd.concat(found.values().assign(group=name) for name, found in groups.items()),
        pd.concat(_differences(found).assign(group=name) for name, found in groups.items()),
        conformal_table(answers, settings.coverage, settings.seed),
        _gate_sweep(answers, trained_on, settings.bins),
    )


def _compared(rows: pd.DataFrame, settings: CalibrationSettings, number: int) -> SystemComparison:
    """The systems that answered all these questions. `number` gives them resamples of their own."""
    items = rows["item"].unique()
    whole = {
        name: Sample.of(own.set_index("item").loc[items])
        for name, own in rows.groupby("expert", sort=False)
        if len(own) == len(items)
    }
    measures = measures_named("all", bins=settings.bins)
    return SystemComparison.of(whole, measures, [settings.seed, number])


def _differences(found: SystemComparison) -> pd.DataFrame:
    """The best scaled baseline is picked on these very questions, which can only flatter it."""
    brier = {
        name: found.estimates[name]["brier"].value for name in _SCALED if name in found.estimates
    }
    references = {UNCALIBRATED: UNCALIBRATED, FROZEN_HEAD: FROZEN_HEAD, UNIFORM: UNIFORM}
    references[BEST_SCALED] = min(brier, key=brier.__getitem__, default="")
    tables = [
        found.differences(name).assign(role=role)
        for role, name in references.items()
        if name in found.estimates
    ]
    counts = {int(match[1]) for name in found.estimates if (match := ON_THE_CURVE.fullmatch(name))}
    for count in sorted(counts):
        gaps = found.differences(f"base_platt_{count}", [f"{FROZEN_HEAD}_{count}"])
        tables.append(gaps.assign(role=SAME_LABELS))
    return pd.concat(tables)


def _gate_sweep(answers: pd.DataFrame, trained_on: set[str], bins: int) -> pd.DataFrame:
    test = answers[(answers["split"] == "test") & answers["expert"].str.endswith("_head")]
    measures = measures_named(["brier", "ece", "auroc"], bins=bins)
    rows = []
    in_domain = test["domain"].isin(trained_on)
    for (name, inside), head in test.groupby(["expert", in_domain], sort=False):
        for threshold in _GATES:
            odds, share = gated(answers, head, threshold)
            sample = Sample(expit(odds), odds, head["correct"].to_numpy(bool))
            row = {"system": name, "group": IN_DOMAIN if inside else OUT_OF_DOMAIN}
            row |= {"threshold": threshold, "head_runs": share}
            rows.append(row | {measure.name: measure(sample) for measure in measures})
    return pd.DataFrame(rows)
