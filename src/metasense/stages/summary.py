"""Gather and print the headline results."""

import json
import os

import pandas as pd

from metasense.calibration.study import FROZEN_HEAD
from metasense.files import write_text
from metasense.metad.diagnostics import sampler_report
from metasense.report import markdown, selection, study_tables, sweep_tables
from metasense.stages import paths
from metasense.stages.inputs import read_csv
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params
from metasense.stages.tracking import ui_hint

_LEADERS = 4


def run(params: Params) -> Outcome:
    blocks = [f"# Results of the {params.profile} profile"]
    for stream in params.images.streams:
        blocks += _stream_blocks(stream)
    values, differences = (
        read_csv(paths.CALIBRATION / f"{n}.csv") for n in ("values", "differences")
    )
    for model in params.llm.models:
        blocks += _model_blocks(model, *(t[t["model"] == model] for t in (values, differences)))
    blocks.append(
        f"Full tables and figures: {paths.DATA}/metad, /replay, /sweep, /cascade and /calibration."
    )
    text = markdown.document(*blocks)
    write_text(paths.SUMMARY, text)
    # `make run` and the flow print it themselves, also when no stage had to run.
    if not os.environ.get("METASENSE_QUIET_SUMMARY"):
        print(f"\n{text}\n{ui_hint()}\n")
    stages = [
        f"{kind}@{stream}" for kind in ("replay", "cascade") for stream in params.images.streams
    ]
    stages.append("calibration")
    metrics = {s.replace("@", "/"): json.loads(paths.metrics(s).read_bytes()) for s in stages}
    return Outcome(params.model_dump(), metrics, artifacts=[paths.SUMMARY])


def _stream_blocks(stream: str) -> list[str]:
    windows, checkpoints = read_csv(paths.windows(stream)), read_csv(paths.checkpoints(stream))
    meta_d = windows.groupby("expert", sort=False)["meta_d"].mean()
    last = checkpoints[checkpoints["checkpoint"] == checkpoints["checkpoint"].max()]
    swept = sweep_tables.headline(read_csv(paths.sweep(stream) / "sweep.csv"))
    best = swept[swept["policy"] != "oracle"].nlargest(_LEADERS, "accuracy")
    cascade = read_csv(paths.cascade(stream) / "sweep.csv")
    return [
        f"## Selection on {stream}, after {last['checkpoint'].iloc[0]} trials",
        selection.pairs_table(last),
        sweep_tables.LEGEND,
        "The sweep's most accurate runs. Differences are from the paper's LinUCB.",
        markdown.table(sweep_tables.readable(best).to_dict("records")),
        "A cascade over all the experts. Costs are in seconds for an image.",
        markdown.table(
            sweep_tables.readable(cascade).drop(columns=["Pool", "Oracle"]).to_dict("records")
        ),
        "Mean meta-d′ over windows: "
        + ", ".join(f"{expert} {value:.2f}" for expert, value in meta_d.items())
        + f".\n{sampler_report(windows)}",
    ]


def _model_blocks(model: str, values: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    blocks, main = [], study_tables.main_systems(values)
    for group in study_tables.headline_groups(values):
        own = values[(values["group"] == group) & values["system"].isin(main)]
        heads = [name for name in main if name.endswith("_head") and name != FROZEN_HEAD]
        blocks += [
            f"## {model} on {own['n_items'].iloc[0]} held-out questions, {group}",
            study_tables.systems_table(
                own, ("accuracy", "brier", "brier_skill", "ece", "auroc"), brief=True
            ),
            study_tables.differences_table(differences[differences["group"] == group], heads),
        ]
    return blocks
