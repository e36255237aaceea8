"""The report on a user's own trials."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from metasense.measures.table import Measures, measures_named
from metasense.metad.settings import SdtModel
from metasense.report.analysis import Analysis, analyse
from metasense.report.experts_section import experts_section
from metasense.report.page import write_page
from metasense.trials.options import Where
from metasense.trials.reading import Source, read_trials


def write_report(
    trials: Source,
    path: str | os.PathLike[str],
    *,
    by: str | Sequence[str] = (),
    where: Where | None = None,
    columns: Mapping[str, str] | None = None,
    model: SdtModel | None = None,
    costs: Mapping[str, float] | None = None,
    classes: Sequence[str | int] = (),
    burn_in: int = 100,
    measures: Measures = (),
    **reading: Any,
) -> list[dict[str, str]]:
    """Write one HTML page on which expert to trust, when, and what to do about it.

    Args:
        trials: A file, a DataFrame, a list of those, or a `Trials`. It needs outcomes. Without
            confidences, only accuracy and selection are reported.
        path: Of the page.
        by: Columns whose values are each reported apart.
        where: Which rows to keep, as in `read_trials`.
        columns: The column in each role, as in `read_trials`.
        model: Of meta-d′, "two-choice" or "mirror". By default it follows from the columns.
        costs: Of one answer of each expert, in place of the file's cost column.
        classes: The names of the classes of a list of probabilities, as in `read_trials`.
        burn_in: How many of the first items only teach the policies, and are not scored.
        measures: Further columns for the table of experts, as `measures_named` takes them.
        **reading: The other options of `read_trials`, such as `scale` and `order_by`.

    Returns:
        The findings, each with a `question`, its `answer` and the `detail`: on accuracy, meta-d′,
        overconfidence, drift and selection, and last the decision. A warning that touches a
        finding ends its detail.
    """
    by = [by] if isinstance(by, str) else list(by)
    decoded = read_trials(trials, columns=columns, where=where, by=by, classes=classes, **reading)
    analysis = analyse(decoded, by=by, model=model, costs=costs, burn_in=burn_in)
    write_analysis(analysis, Path(path), measures)
    return [finding.as_dict() for finding in analysis.findings]


def write_analysis(analysis: Analysis, path: Path, measures: Measures) -> None:
    section = experts_section("", analysis, measures=measures_named(measures))
    title = analysis.trials.title
    name = "" if title.startswith("The DataFrame") else Path(title).name
    write_page(path, f"Who to trust in {name or 'these trials'}", [section])
