"""Train the head that checks responses against their context, and test it on RAGTruth."""

import logging
from typing import Any

import pandas as pd

from metasense.datasets import ragtruth
from metasense.files import atomic, write_text
from metasense.hardware import choose_hardware
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.work_folders import work_folder
from metasense.progress import Progress
from metasense.report import markdown
from metasense.report.grounding_tables import grounding_blocks
from metasense.scoring.evaluation import held_out_trials, results_table
from metasense.scoring.examples import read_examples
from metasense.scoring.head_fit import fit_head
from metasense.scoring.reader import Reader, weights_digests

log = logging.getLogger(__name__)


def run(params: Params, name: str) -> Outcome:
    settings, hardware = params.grounding[name], choose_hardware(params.hardware)
    sources = ragtruth.read_ragtruth(settings.sources, settings.seed)
    digests = weights_digests(settings.reader)
    files = ragtruth.RESPONSES.locate(), ragtruth.SOURCES.locate()
    progress = Progress(work_folder(f"grounding@{name}", settings, hardware, digests, *files))
    examples = read_examples(Reader(settings.reader, hardware), sources, progress)

    log.info("Fitting and testing heads on %d responses.", len(examples))
    head = fit_head(examples, settings.reader, digests, settings.seed)
    trials = held_out_trials(examples, settings.folds, settings.seed)
    results = results_table(trials, settings.seed)
    with atomic(paths.grounding(name)) as folder:
        head.save(folder / "head.safetensors")
        write_text(folder / "trials.csv", trials.to_csv(index=False))
        write_text(folder / "results.csv", results.to_csv(index=False))
        write_text(folder / "results.md", markdown.document(*grounding_blocks(name, results)))
    return Outcome(
        {"grounding": settings, "ran_on": str(hardware)},
        _metrics(results),
        artifacts=[paths.grounding(name)],
    )


def _metrics(results: pd.DataFrame) -> dict[str, Any]:
    """By test, task, system and measure."""
    metrics: dict[str, Any] = {}
    for (test, task), own in results.groupby(["test", "task"], sort=False):
        values = own.pivot(index="measure", columns="system", values="value")
        metrics.setdefault(test.replace(" ", "_"), {})[task] = values.to_dict()
    return metrics
