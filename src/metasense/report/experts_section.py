"""The part of a report on one table of experts' trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metasense.measures.measure import Measure
from metasense.metad.windows.estimator import WindowEstimator
from metasense.report import page_figures, page_tables
from metasense.report.analysis import Analysis
from metasense.report.cost_baselines import CostBaselines
from metasense.report.decision import Recommendation
from metasense.report.drift import NOT_IN_TIME_ORDER, clear_changes
from metasense.report.expert_results import ExpertResult
from metasense.report.page import Block, Section
from metasense.report.page_figures import Colours
from metasense.report.selection_results import SelectionResults
from metasense.report.wording import sentences

# Okabe and Ito's colours, without the yellow that white swallows.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")
_MOST_PANELS = 12
_MOST_GREY_CURVES = 100
_SHORTEST_WINDOW, _LONGEST_WINDOW = 50, 1000
_WINDOWS_IN_A_STREAM = 10
_MOST_UPDATES = 20
_POOLED_WINDOWS = 5  # the estimator looks no further back


@dataclass(frozen=True)
class WindowFits:
    """meta-d′ over the last `length` trials, with a row for each expert and update."""

    length: int
    fits: pd.DataFrame


def experts_section(
    title: str,
    analysis: Analysis,
    *,
    measures: Sequence[Measure] = (),
    windows: WindowFits | None = None,
) -> Section:
    """`measures` are further columns. Without `windows`, they are estimated here."""
    rated = [expert for expert in analysis.experts if expert.has_confidence]
    named = _notable(analysis, rated or analysis.experts, len(_COLOURS))
    colours = {expert.name: colour for expert, colour in zip(named, _COLOURS, strict=False)}
    method = f"meta-d′ is by maximum likelihood, in the {analysis.model} model." if rated else ""
    blocks = [Block("Every expert", method, rows=page_tables.expert_rows(analysis, measures))]
    if rated:
        blocks.insert(0, _overview_block(rated, colours))
        blocks += _confidence_blocks(analysis, rated, colours)
        blocks.append(_time_block(analysis, named, colours, windows))
    blocks += _error_blocks(analysis, named)
    if isinstance(analysis.selection, SelectionResults):
        blocks += _selection_blocks(analysis.selection, analysis.trials.in_time_order)
    blocks.append(_cost_block(analysis, colours))
    return Section(
        title=title,
        about=sentences(*analysis.account, "Brackets are 95% intervals."),
        findings=analysis.findings[:-1],
        blocks=blocks,
        warnings=analysis.warnings,
        decision=analysis.findings[-1],
        closing_blocks=_threshold_blocks(analysis.decision),
    )


def _notable(analysis: Analysis, experts: list[ExpertResult], count: int) -> list[ExpertResult]:
    """All of a few. Of many, those that the findings name, and then the most accurate."""
    gaps = {expert: expert.confidence_gap.value for expert in experts if expert.confidence_gap}
    most_overconfident = sorted(gaps, key=gaps.__getitem__)[-1:]
    drifted = [expert for expert, _ in clear_changes(experts)[:1]]
    candidates = set(experts)
    in_order = dict.fromkeys([*analysis.leaders, *most_overconfident, *drifted, *experts])
    kept = [expert for expert in in_order if expert in candidates][:count]
    return [expert for expert in experts if expert in kept]


def _overview_block(experts: list[ExpertResult], colours: Colours) -> Block:
    n_grey = len(experts) - len(colours)
    caption = sentences(
        "meta-d′ says how well confidence tells right answers from wrong ones; 0 is not at all. "
        "A hollow mark is a flagged fit.",
        f"The other {n_grey:,} are grey." if n_grey else "",
    )
    return Block("Accuracy and self-knowledge", caption, page_figures.overview(experts, colours))


def _confidence_blocks(
    analysis: Analysis, experts: list[ExpertResult], colours: Colours
) -> list[Block]:
    is_probability = analysis.trials.is_probability
    in_panels = _notable(analysis, experts, _MOST_PANELS)
    reliability = sentences(
        "Accuracy at each confidence. A dot's area is its share of the answers.",
        "Below the dotted line is overconfident." if is_probability else "",
        _some_of(in_panels, experts),
    )
    others = [expert for expert in experts if expert.name not in colours]
    grey = others[:: len(others) // _MOST_GREY_CURVES + 1]
    drawn = [*grey, *(expert for expert in experts if expert.name in colours)]
    in_grey = f"Grey lines are {len(grey):,} of the other {len(others):,}." if others else ""
    roc = "Keeping the answers above a falling confidence. The dotted line is chance."
    risk = "The errors that remain if an expert answers only when it is surest."
    return [
        Block(
            "Reliability",
            reliability,
            page_figures.reliability(in_panels, colours, is_probability=is_probability),
        ),
        Block("Type-2 ROC", sentences(roc, in_grey), page_figures.type2_roc(drawn, colours)),
        Block(
            "Risk and coverage",
            sentences(risk, in_grey),
            page_figures.risk_coverage(drawn, colours),
        ),
    ]


def _some_of(shown: list[ExpertResult], experts: list[ExpertResult]) -> str:
    if len(shown) == len(experts):
        return ""
    return f"These are {len(shown)} of the {len(experts):,} experts."


def _time_block(
    analysis: Analysis, experts: list[ExpertResult], colours: Colours, windows: WindowFits | None
) -> Block:
    title = "meta-d′ over time"
    if not analysis.trials.in_time_order:
        return Block(title, f"Not drawn. {NOT_IN_TIME_ORDER}")
    windows = windows or _estimate_windows(experts)
    if windows.fits.empty:
        return Block(title, f"Not drawn: it needs {windows.length} trials of an expert.")
    caption = (
        f"Over each expert's last {windows.length:,} trials, in the order of the rows, from "
        "confidence and correctness alone. Bands are 90% intervals that take the trials as "
        "independent."
    )
    return Block(title, caption, page_figures.over_time(windows.fits, colours))


def _estimate_windows(experts: list[ExpertResult]) -> WindowFits:
    longest = max(len(expert.group.correct) for expert in experts)
    in_hundreds = round(longest / _WINDOWS_IN_A_STREAM, -2)
    length = int(np.clip(in_hundreds, _SHORTEST_WINDOW, _LONGEST_WINDOW))
    step = max(length // 2, longest // _MOST_UPDATES)
    rows = []
    for seen in range(length, longest + 1, step):
        estimator = WindowEstimator(window=length)
        latest = slice(max(seen - _POOLED_WINDOWS * length, 0), seen)
        for expert in experts:
            group = expert.group
            if len(group.correct) >= seen:
                estimator.observe(expert.name, group.score[latest], group.correct[latest])
        for name, fit in estimator.estimates().items():
            rows.append({"expert": name, "after_trials": seen, **vars(fit)})
    return WindowFits(length, pd.DataFrame(rows))


def _error_blocks(analysis: Analysis, experts: list[ExpertResult]) -> list[Block]:
    some = _some_of(experts, analysis.experts)
    errors = Block(
        "The most confident errors",
        sentences(
            "Wrong answers that no threshold would catch. A wrong label shows here too.", some
        ),
        rows=page_tables.confident_error_rows(analysis.trials, experts),
        is_text=True,
    )
    classes = Block(
        "Accuracy by class",
        sentences(
            f"The hardest first: up to {page_tables.MOST_CLASSES} labels that have "
            f"{page_tables.FEWEST_IN_A_CLASS} trials or more.",
            some,
        ),
        rows=page_tables.class_rows(analysis.trials, experts),
    )
    return [block for block in (errors, classes) if block.rows]


def _selection_blocks(selection: SelectionResults, in_time_order: bool) -> list[Block]:
    order = "the order of the rows" if in_time_order else "a random order"
    replayed = (
        f"Replayed in {order}, and scored after the first {selection.burn_in} items, the burn-in. "
        "The best single expert is picked in hindsight."
    )
    blocks = [
        Block("Selecting among the experts", replayed, rows=page_tables.policy_rows(selection))
    ]
    if in_time_order:
        caption = "The darker, the more of those items went to that expert."
        blocks.append(Block("Who was chosen when", caption, page_figures.chosen_when(selection)))
    return blocks


def _cost_block(analysis: Analysis, colours: Colours) -> Block:
    title, selection = "Accuracy and cost", analysis.selection
    if isinstance(selection, SelectionResults) and selection.cascade is not None:
        caption = (
            "After the burn-in. A cascade asks cheap experts first, and dear ones only while it is "
            "unsure. Bars are intervals of its difference from the best single expert. Random "
            "mixing gives each item to one of two experts by lot. A threshold rule asks a second "
            "expert where the first is unsure, and is tuned here on the very items shown."
        )
        baselines = CostBaselines.of(selection.matrix, selection.scored)
        drawn = page_figures.costs(baselines.alone(), selection.cascade, colours, baselines)
        return Block(title, caption, drawn)
    alone = {
        expert.name: (expert.cost, expert.accuracy.value)
        for expert in analysis.experts
        if expert.cost is not None
    }
    if len(alone) < 2:
        return Block(title, "Not drawn: it needs several experts, and a cost column or --costs.")
    return Block(title, "Each expert alone.", page_figures.costs(alone, None, colours))


def _threshold_blocks(decision: Recommendation) -> list[Block]:
    if not (rows := page_tables.threshold_rows(decision)):
        return []
    caption = (
        "The thresholds were chosen on a random half of the items, and these figures are from the "
        "other half. The advised one is the lowest that halved the error on the first half, or "
        "else the one that answered about half of it. They hold while new items are like these."
    )
    return [Block(f"Thresholds for {decision.subject}", caption, rows=rows)]
