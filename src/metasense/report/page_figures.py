"""The report's figures, as SVG. An expert keeps its colour in all, and the unnamed are grey."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

from metasense.calibration import curves
from metasense.measures.table import DEFAULT_BINS
from metasense.report.canvas import figure, legend_beside, panels, short
from metasense.report.cost_baselines import CostBaselines
from metasense.report.expert_results import ExpertResult
from metasense.report.selection_results import SelectionResults
from metasense.selection.policies import DEFAULT_POLICY
from metasense.trials.groups import Group

Colours = Mapping[str, str]  # of the experts that are named
_GREY = "#b8b8b8"
_MARKERS = "osD^vPX*"
_DASHES = ("-", "--", "-.")
_POINTS_IN_A_CURVE = 300
_QUANTILE_BINS = 8  # of ratings with many values
_FEWEST_IN_A_JOINED_BIN = 10
# The error among the first few answers swings from 0 to 1, so a curve starts after this many, or
# after this share of a short one.
_FIRST_ANSWERS, _FIRST_SHARE = 20, 0.2
_MOST_SLICES, _FEWEST_IN_A_SLICE = 40, 25


def overview(experts: Sequence[ExpertResult], colours: Colours) -> bytes:
    with figure(svg := BytesIO(), "", height=4) as (axes,):
        grey = [expert for expert in experts if expert.name not in colours]
        axes.scatter(
            [expert.accuracy.value for expert in grey],
            [expert.fit.meta_d.value for expert in grey],
            facecolors=["white" if expert.fit.flags else _GREY for expert in grey],
            edgecolors=_GREY,
            alpha=0.7,
        )
        for expert in experts:
            if colour := colours.get(expert.name):
                accuracy, meta_d = expert.accuracy, expert.fit.meta_d
                axes.hlines(meta_d.value, accuracy.lower, accuracy.upper, color=colour)
                axes.vlines(accuracy.value, meta_d.lower, meta_d.upper, color=colour)
                fill = "white" if expert.fit.flags else colour
                mark = _mark(expert.name, colours)
                axes.plot(accuracy.value, meta_d.value, markerfacecolor=fill, **mark)
        axes.set(xlabel="Accuracy", ylabel="meta-d′")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        legend_beside(axes)
    return svg.getvalue()


def reliability(
    experts: Sequence[ExpertResult], colours: Colours, *, is_probability: bool
) -> bytes:
    with panels(svg := BytesIO(), "", len(experts)) as grid:
        for axes, expert in zip(grid, experts, strict=True):
            if is_probability:
                bins = curves.reliability(expert.group, DEFAULT_BINS)
                axes.plot([0, 1], [0, 1], ":", color="grey")
            else:
                bins = _by_rating(expert.group)
            colour = colours.get(expert.name, "dimgrey")
            joined = bins[bins["count"] >= min(_FEWEST_IN_A_JOINED_BIN, bins["count"].median())]
            axes.plot(joined["confidence"], joined["accuracy"], color=colour, linewidth=1)
            areas = 5 + 400 * bins["count"] / bins["count"].sum()
            axes.scatter(bins["confidence"], bins["accuracy"], areas, color=colour, clip_on=False)
            axes.set_title(short(expert.name))
            axes.set(xlabel="Confidence", ylabel="Accuracy", ylim=(-0.05, 1.08))
    return svg.getvalue()


def type2_roc(experts: Sequence[ExpertResult], colours: Colours) -> bytes:
    with figure(svg := BytesIO(), "") as (axes,):
        axes.plot([0, 1], [0, 1], ":", color="grey")
        for expert in experts:
            accuracy = expert.group.correct.mean()
            if 0 < accuracy < 1:
                curve = _thinned(curves.risk_coverage(expert.group))
                wrong = np.append(0, curve["coverage"] * curve["risk"])
                right = np.append(0, curve["coverage"]) - wrong
                axes.plot(wrong / (1 - accuracy), right / accuracy, **_line(expert.name, colours))
        axes.set(xlabel="Share of wrong answers kept", ylabel="Share of right answers kept")
        legend_beside(axes)
    return svg.getvalue()


def risk_coverage(experts: Sequence[ExpertResult], colours: Colours) -> bytes:
    with figure(svg := BytesIO(), "") as (axes,):
        for expert in experts:
            curve = curves.risk_coverage(expert.group)
            start = min(_FIRST_ANSWERS / len(expert.group.correct), _FIRST_SHARE)
            curve = _thinned(curve[curve["coverage"] >= start])
            marker = "o" if len(curve) == 1 else ""
            line = _line(expert.name, colours)
            axes.plot(curve["coverage"], curve["risk"], marker=marker, **line)
        axes.set(xlabel="Share answered, surest first", ylabel="Error rate among those")
        axes.set_xlim(0, 1.01)
        legend_beside(axes)
    return svg.getvalue()


def over_time(windows: pd.DataFrame, colours: Colours) -> bytes:
    with figure(svg := BytesIO(), "", rows=2, height=5.5) as (sensitivity, accuracy):
        for name, colour in colours.items():
            rows = windows[windows["expert"] == name]
            seen, line = rows["after_trials"], _line(name, colours)
            band = rows["meta_d_lower"], rows["meta_d_upper"]
            sensitivity.plot(seen, rows["meta_d"], marker=".", **line)
            sensitivity.fill_between(seen, *band, color=colour, alpha=0.3 / len(colours), lw=0)
            accuracy.plot(seen, rows["accuracy"], marker=".", **line)
        sensitivity.set_ylabel("meta-d′")
        accuracy.set(xlabel="Trials seen", ylabel="Accuracy")
        legend_beside(sensitivity)
    return svg.getvalue()


def chosen_when(selection: SelectionResults) -> bytes:
    """By the default policy. Each expert has a row, so that no colours need telling apart."""
    names = selection.matrix.experts
    chosen = selection.runs[DEFAULT_POLICY].chosen[selection.burn_in :]
    slices = np.array_split(chosen, np.clip(len(chosen) // _FEWEST_IN_A_SLICE, 1, _MOST_SLICES))
    edges = selection.burn_in + np.cumsum([0, *map(len, slices)])
    shares = np.array([[np.mean(part == k) for part in slices] for k in range(len(names))])
    order = np.argsort(shares.sum(axis=1), kind="stable")
    with figure(svg := BytesIO(), "", height=1.4 + 0.26 * len(order)) as (axes,):
        row_edges = np.arange(len(order) + 1)
        mesh = axes.pcolormesh(edges, row_edges, shares[order], cmap="Blues", vmin=0, vmax=1)
        axes.set_yticks(row_edges[:-1] + 0.5, [short(names[k]) for k in order])
        axes.set_xlabel("Items seen")
        axes.figure.colorbar(mesh, label="Share of items", format=PercentFormatter(1))
    return svg.getvalue()


def costs(
    alone: Mapping[str, tuple[float, float]],
    cascade: pd.DataFrame | None,
    colours: Colours,
    baselines: CostBaselines | None = None,
) -> bytes:
    """`alone` has each expert's cost and accuracy, and `cascade` is a sweep over budgets."""
    with figure(svg := BytesIO(), "") as (axes,):
        if cascade is not None:
            runs = cascade.sort_values("cost")
            axes.plot(runs["cost"], runs["accuracy"], "k.-", label="A cascade of them")
            lower = runs["best_single"] + runs["gain_lower"]
            upper = runs["best_single"] + runs["gain_upper"]
            axes.vlines(runs["cost"], lower, upper, color="black", alpha=0.3)
        if baselines is not None:
            baselines.draw_rules(axes)
        grey = np.reshape([point for name, point in alone.items() if name not in colours], (-1, 2))
        axes.scatter(*grey.T, color=_GREY, alpha=0.7)
        for name in colours:
            if name in alone:
                axes.plot(*alone[name], **_mark(name, colours))
        axes.set(xlabel="Mean cost of an item", ylabel="Accuracy")
        legend_beside(axes)
    return svg.getvalue()


def _line(name: str, colours: Colours) -> dict[str, Any]:
    if name not in colours:
        return {"color": _GREY, "linewidth": 0.6, "alpha": 0.7}
    dashes = _DASHES[list(colours).index(name) % len(_DASHES)]
    return {"color": colours[name], "label": short(name), "linestyle": dashes, "linewidth": 1.8}


def _mark(name: str, colours: Colours) -> dict[str, Any]:
    marker = _MARKERS[list(colours).index(name)]
    return _line(name, colours) | {"marker": marker, "markersize": 8, "linestyle": ""}


def _thinned(curve: pd.DataFrame) -> pd.DataFrame:
    return curve.iloc[np.unique(np.linspace(0, len(curve) - 1, _POINTS_IN_A_CURVE).astype(int))]


def _by_rating(group: Group) -> pd.DataFrame:
    """As `curves.reliability`, with a bin for each rating, or quantile bins if there are many."""
    trials = pd.DataFrame({"confidence": group.confidence, "accuracy": group.correct})
    bins = group.confidence
    if trials["confidence"].nunique() > DEFAULT_BINS:
        bins = np.ceil(trials["confidence"].rank(pct=True) * _QUANTILE_BINS)
    by_bin = trials.groupby(bins)
    return by_bin.mean().assign(count=by_bin.size())
