"""Gather and print the headline results."""

import json
import os

from metasense.calibration.comparison import ALL_DOMAINS
from metasense.files import write_text
from metasense.metad.diagnostics import sampler_report
from metasense.report import calibration, markdown, selection
from metasense.selection.checkpoints import ALL_PAIRS
from metasense.stages import paths
from metasense.stages.inputs import read_csv
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params
from metasense.stages.tracking import ui_hint


def run(params: Params) -> Outcome:
    blocks = [f"# Results of the {params.profile} profile"]
    for stream in params.images.streams:
        blocks += _stream_blocks(stream)
    comparison = read_csv(paths.COMPARISON)
    for model, rows in comparison[comparison["domain"] == ALL_DOMAINS].groupby("model", sort=False):
        blocks += [
            f"## {model} on {rows['n_questions'].iloc[0]} held-out questions",
            calibration.systems_table(rows, brief=True),
        ]
    blocks.append(f"Full tables and figures: {paths.DATA}/metad, /replay and /calibration.")
    text = markdown.document(*blocks)
    write_text(paths.SUMMARY, text)
    # `make run` and the flow print it themselves, also when no stage had to run.
    if not os.environ.get("METASENSE_QUIET_SUMMARY"):
        print(f"\n{text}\n{ui_hint()}\n")
    stages = [f"replay@{stream}" for stream in params.images.streams] + ["calibration"]
    metrics = {s.replace("@", "/"): json.loads(paths.metrics(s).read_bytes()) for s in stages}
    return Outcome(params.model_dump(), metrics, artifacts=[paths.SUMMARY])


def _stream_blocks(stream: str) -> list[str]:
    windows, checkpoints = read_csv(paths.windows(stream)), read_csv(paths.checkpoints(stream))
    meta_d = windows.groupby("expert", sort=False)["meta_d"].mean()
    last = checkpoints[checkpoints["checkpoint"] == checkpoints["checkpoint"].max()]
    if last["pair"].nunique() == 2:  # one pair, and its mean
        last = last[last["pair"] != ALL_PAIRS]
    return [
        f"## Selection on {stream}, after {last['checkpoint'].iloc[0]} trials",
        selection.pairs_table(last),
        selection.LEGEND,
        "Mean meta-d′ over windows: "
        + ", ".join(f"{expert} {value:.2f}" for expert, value in meta_d.items())
        + f".\n{sampler_report(windows)}",
    ]
