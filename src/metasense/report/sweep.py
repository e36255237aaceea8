"""A sweep's files: its table, regret curves, and accuracy against cost."""

from pathlib import Path

import pandas as pd

from metasense.files import write_text
from metasense.report.canvas import dashes, figure, legend_beside, short
from metasense.report.cost_baselines import CostBaselines
from metasense.report.sweep_tables import headline
from metasense.report.tabular import as_csv
from metasense.selection.sweep import Sweep, pool_name

_MOST_PANELS = 4
_N_COLOURS = 10
_DASHES = ("-", "--", ":", "-.")
# The first two would flatten every other curve, and the third is the line at zero.
_NOT_DRAWN = ("oracle", "random", "best_single")


def write_sweep(sweep: Sweep, folder: Path) -> None:
    """Write sweep.csv, regret.csv, regret.png and, with costs, costs.png."""
    write_text(folder / "sweep.csv", as_csv(sweep.table))
    write_text(folder / "regret.csv", as_csv(sweep.regret))
    table = headline(sweep.table)
    table = table[table["pool"].isin(table["pool"].unique()[:_MOST_PANELS])]
    _plot_regret(table, sweep.regret, folder / "regret.png")
    if table["cost"].notna().any():
        _plot_costs(table, sweep, folder / "costs.png")


def _plot_regret(table: pd.DataFrame, regret: pd.DataFrame, path: Path) -> None:
    drawn = table[~table["policy"].isin(_NOT_DRAWN)]
    if drawn["policy"].nunique() > _N_COLOURS:
        drawn = drawn[~drawn["policy"].str.endswith("_no_metad")]
    pools = (drawn if len(drawn) else table).groupby("pool", sort=False)
    curves = regret.set_index(["pool", "variant"]).sort_index(kind="stable")
    title = "Regret against the best single expert; lower is better"
    with figure(path, title, rows=len(pools), height=4.5 * len(pools)) as panels:
        for axes, (pool, rows) in zip(panels, pools, strict=True):
            for variant, style in zip(rows["variant"], _line_styles(rows["policy"]), strict=True):
                curve = curves.loc[[(pool, variant)]]
                axes.plot(curve["items"], curve["regret"], style, label=variant)
            axes.axhline(0, color="black", linewidth=0.8)
            axes.set(title=pool, ylabel="Extra errors so far")
            legend_beside(axes)
        panels[-1].set_xlabel("Items seen")


def _line_styles(policies: pd.Series) -> list[str]:
    """A colour for each policy and dashes for its variants, where there are enough of those."""
    variant = policies.groupby(policies).cumcount()
    if variant.max() >= len(_DASHES):
        return [dashes(number) for number in range(len(policies))]
    return [f"C{c}{_DASHES[v]}" for c, v in zip(pd.factorize(policies)[0], variant, strict=True)]


def _plot_costs(table: pd.DataFrame, sweep: Sweep, path: Path) -> None:
    pools = table[table["policy"] != "oracle"].groupby("pool", sort=False)
    n_panels = max(len(pools), 1)
    with figure(path, "Accuracy against cost", rows=n_panels, height=4.5 * n_panels) as panels:
        for axes, (pool, rows) in zip(panels, pools, strict=False):
            for policy, runs in rows.sort_values("cost").groupby("policy", sort=False):
                (line,) = axes.plot(runs["cost"], runs["accuracy"], "o-", label=policy)
                bounds = (runs["best_single"] + runs[f"gain_{end}"] for end in ("lower", "upper"))
                axes.vlines(runs["cost"], *bounds, color=line.get_color(), alpha=0.4)
            best = rows.iloc[0]
            alone = {"best single": (best["best_single_cost"], best["best_single"])}
            if baselines := _baselines(sweep, str(pool)):
                alone = baselines.alone()
                baselines.draw_rules(axes)
            for name, point in alone.items():
                axes.plot(*point, "s", color="black")
                axes.annotate(short(name), point, xytext=(6, -10), textcoords="offset points")
            axes.set(title=pool, ylabel="Accuracy; bars are 95% intervals of the gain")
            legend_beside(axes)
        panels[-1].set_xlabel("Mean cost of an item")


def _baselines(sweep: Sweep, pool: str) -> CostBaselines | None:
    """Of the pool with this name, or None if it is a mean of pools."""
    if (matrix := sweep.matrix) is None or sweep.scored is None:
        return None
    is_whole = pool == pool_name(matrix.experts, matrix)
    experts = matrix.experts if is_whole else pool.split("+")
    if not set(experts) <= set(matrix.experts):
        return None
    return CostBaselines.of(matrix.of(experts), sweep.scored)
