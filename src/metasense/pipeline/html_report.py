"""The HTML report on a whole run, with the very figures that the stages wrote."""

import json
from dataclasses import replace

from metasense.pipeline import paths
from metasense.pipeline.params import Params
from metasense.pipeline.replay_inputs import run_settings
from metasense.pipeline.result_files import read_csv, study_of
from metasense.pipeline.stream_trials import stream_trials
from metasense.pipeline.streams import warnings_of
from metasense.report.analysis import analyse
from metasense.report.experts_section import WindowFits, experts_section
from metasense.report.grounding_tables import grounding_section
from metasense.report.page import Section, write_page
from metasense.report.selection_results import replay_policies
from metasense.report.study_section import study_section
from metasense.trials.notes import warning


def write_run_report(params: Params) -> None:
    sections = [_stream_section(params, stream) for stream in params.streams]
    for model in params.llm.models:
        sections.append(study_section(model, *study_of(model), paths.CALIBRATION / model))
    for name in params.grounding:
        sections.append(grounding_section(name, read_csv(paths.grounding(name) / "results.csv")))
    write_page(paths.REPORT, params.heading, sections)


def _stream_section(params: Params, stream: str) -> Section:
    trials = stream_trials(params, stream)
    trials = replace(trials, notes=(*trials.notes, *map(warning, warnings_of(params, stream))))
    windows = read_csv(paths.windows(stream))
    measured = json.loads(paths.COSTS.read_bytes())
    costs, unit = measured["costs"], measured["unit"]
    selection = replay_policies(
        trials.matrix().with_windows(windows).with_costs(costs),
        run_settings(params, params.sweep.seed),
        cascade=read_csv(paths.cascade(stream) / "sweep.csv"),
    )
    analysis = analyse(trials, model="mirror", costs=costs, selection=selection, cost_unit=unit)
    fits = WindowFits(params.metad.window, windows)
    return experts_section(f"The experts on {stream}", analysis, windows=fits)
