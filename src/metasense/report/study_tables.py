"""The language-model study's tables, the paper's Tables 2 to 5 among them, with our numbers."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from metasense.llm.study.baselines import UNIFORM
from metasense.llm.study.study import (
    BEST_SCALED,
    FROZEN_HEAD,
    IN_DOMAIN,
    ON_THE_CURVE,
    OUT_OF_DOMAIN,
    SAME_LABELS,
    UNCALIBRATED,
)
from metasense.measures.table import built_in
from metasense.report import markdown

LEGEND = (
    "Held-out questions, with 95% intervals. A system is a set of weights and where its confidence "
    "comes from; docs/language-models.md lists them. Out of domain is the mean of the benchmarks."
)
_ABOUT_THE_CURVE = (
    "Brier scores of the head on the frozen model and of Platt scaling, both fitted on the same "
    "labelled training questions."
)
_TITLES = {name: measure.title for name, measure in built_in().items()}
_OVERALL = ("accuracy", "brier", "brier_skill", "ece", "nll", "auroc", "aurc")
_BEHAVIOUR = ("mean_confidence", "overconfidence", "underconfidence", "awareness", "meta_d")


def main_systems(values: pd.DataFrame) -> list[str]:
    wanted = r"^base_(?:softmax|platt)$|^prompted_judged$|_head$|^hosted_(?!.*_platt$)"
    return values.loc[values["system"].str.contains(wanted), "system"].unique().tolist()


def headline_groups(values: pd.DataFrame) -> list[str]:
    return [group for group in (IN_DOMAIN, OUT_OF_DOMAIN) if group in set(values["group"])]


def model_blocks(
    model: str, values: pd.DataFrame, differences: pd.DataFrame, conformal: pd.DataFrame
) -> list[str]:
    blocks, main = [f"# {model}"], main_systems(values)
    on_the_curve = values["system"].str.fullmatch(ON_THE_CURVE.pattern)
    curve, values = values[on_the_curve], values[~on_the_curve]
    for group in headline_groups(values):
        own, gaps = values[values["group"] == group], differences[differences["group"] == group]
        named = own["system"].str
        scalings = own[named.contains(r"_(?:softmax|temperature|platt|head)$")]
        ablation = own[named.contains(r"^prompted_[a-z]+$|_(?:softmax|head|gated|reranked)$")]
        behaviour = own[own["system"].isin(main)]
        tables = {
            "Every system (as Table 2)": systems_table(own, _OVERALL),
            "Paired differences in Brier score": differences_table(gaps, main),
            "Scaling (as Table 3)": systems_table(scalings, ("brier", "ece")),
            "Behaviour (as Table 4)": systems_table(behaviour, _BEHAVIOUR),
            "Ablation (as Table 5)": systems_table(ablation, ("accuracy", "brier", "ece")),
        }
        blocks.append(f"## {group.capitalize()} ({own['n_items'].iloc[0]} questions)")
        for title, table in tables.items():
            blocks += [f"### {title}", table]
    if len(curve):
        blocks += ["## Learning curve", _ABOUT_THE_CURVE, _curve_table(curve, differences)]
    if len(conformal):
        blocks += ["## Conformal sets (as Table 3)", _conformal_table(conformal)]
    benchmarks = values[~values["group"].isin(headline_groups(values))]
    for group, own in benchmarks.groupby("group", sort=False):
        blocks += [f"## {group} ({own['n_items'].iloc[0]} questions)", systems_table(own, _OVERALL)]
    return blocks


def systems_table(of_group: pd.DataFrame, metrics: Sequence[str], *, brief: bool = False) -> str:
    return markdown.table(system_rows(of_group, metrics, brief=brief))


def system_rows(
    of_group: pd.DataFrame, metrics: Sequence[str], *, brief: bool = False
) -> list[dict[str, str]]:
    """`brief` leaves the intervals out, to fit a terminal."""
    lines = []
    for system, rows in of_group.groupby("system", sort=False):
        line = {"System": system}
        for row in rows.set_index("metric").loc[list(metrics)].itertuples():
            cell = markdown.with_interval(row.value, row.lower, row.upper, ".3f")
            line[_TITLES[row.Index]] = cell.split()[0] if brief else cell
        lines.append(line)
    return lines


def differences_table(of_group: pd.DataFrame, systems: Sequence[str]) -> str:
    rows = of_group[(of_group["metric"] == "brier") & of_group["system"].isin(systems)]
    rows = rows[rows["system"].str.endswith("_head") | (rows["role"] == UNCALIBRATED)]
    roles = [UNCALIBRATED, BEST_SCALED, UNIFORM, FROZEN_HEAD]
    order = {role: place for place, role in enumerate(roles)}
    return markdown.table(
        [
            {
                "System": row.system,
                "Minus": row.reference + (f" ({BEST_SCALED})" if row.role == BEST_SCALED else ""),
                "Brier": markdown.with_interval(row.value, row.lower, row.upper, "+.4f"),
                "p": f"{row.p:.3f}",
                "Cohen's d": "–" if pd.isna(row.cohens_d) else f"{row.cohens_d:+.2f}",
            }
            for row in sorted(
                rows.itertuples(), key=lambda r: (systems.index(r.system), order[r.role])
            )
        ]
    )


def _curve_table(curve: pd.DataFrame, differences: pd.DataFrame) -> str:
    def shown(row: Any, spec: str) -> str:
        return markdown.with_interval(row.value, row.lower, row.upper, spec)

    brier = {(row.group, row.system): row for row in curve.query("metric == 'brier'").itertuples()}
    gaps = differences[(differences["role"] == SAME_LABELS) & (differences["metric"] == "brier")]
    return markdown.table(
        [
            {
                "Questions": gap.group,
                "Labels": gap.system.rpartition("_")[2],
                "Head": shown(brier[gap.group, gap.system], ".3f"),
                "Platt": shown(brier[gap.group, gap.reference], ".3f"),
                "Head minus Platt": shown(gap, "+.4f"),
            }
            for gap in gaps.itertuples()
        ]
    )


def _conformal_table(conformal: pd.DataFrame) -> str:
    return markdown.table(
        [
            {
                "System": row.system,
                "Benchmark": row.domain,
                "Coverage": markdown.with_interval(
                    row.coverage, row.coverage_lower, row.coverage_upper, ".3f"
                ),
                "Set size": markdown.with_interval(
                    row.set_size, row.set_size_lower, row.set_size_upper, ".2f"
                ),
                "Of choices": f"{row.choices:.2f}",
            }
            for row in conformal.itertuples()
        ]
    )
