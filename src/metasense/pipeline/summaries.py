"""Each kind of stage's part of `summary.md`, as blocks of Markdown. `KINDS` names these."""

import json

from metasense.llm.study.study import FROZEN_HEAD
from metasense.pipeline import paths
from metasense.pipeline.params import Params
from metasense.pipeline.result_files import read_csv, study_of
from metasense.report import grounding_tables, markdown, selection, study_tables, sweep_tables
from metasense.stan.diagnostics import sampler_report

_LEADERS = 4


def replay_blocks(params: Params, stream: str) -> list[str]:
    checkpoints = read_csv(paths.replay(stream) / "checkpoints.csv")
    last = checkpoints["checkpoint"].max()
    return [
        f"## Selection on {stream}, after {last} trials",
        selection.pairs_table(checkpoints[checkpoints["checkpoint"] == last]),
        sweep_tables.LEGEND,
    ]


def sweep_blocks(params: Params, stream: str) -> list[str]:
    swept = sweep_tables.headline(read_csv(paths.sweep(stream) / "sweep.csv"))
    best = swept[swept["policy"] != "oracle"].nlargest(_LEADERS, "accuracy")
    return [
        "The sweep's most accurate runs. Differences are from the paper's LinUCB.",
        markdown.table(sweep_tables.readable(best).to_dict("records")),
    ]


def cascade_blocks(params: Params, stream: str) -> list[str]:
    cascade = sweep_tables.readable(read_csv(paths.cascade(stream) / "sweep.csv"))
    unit = json.loads(paths.COSTS.read_bytes())["unit"].replace("gflops", "GFLOPs")
    item = "image" if params.images.streams else "item"
    return [
        f"A cascade over all the experts. Costs are in {unit} for an {item}.",
        markdown.table(cascade.drop(columns=["Pool", "Oracle"]).to_dict("records")),
    ]


def metad_blocks(params: Params, stream: str) -> list[str]:
    windows = read_csv(paths.windows(stream))
    meta_d = windows.groupby("expert", sort=False)["meta_d"].mean()
    means = ", ".join(f"{expert} {value:.2f}" for expert, value in meta_d.items())
    return [f"Mean meta-d′ over windows: {means}.\n{sampler_report(windows)}"]


def selector_blocks(params: Params, stream: str) -> list[str]:
    # A project that an earlier release set up has no such stage.
    if not (file := paths.metrics(f"selector@{stream}")).exists():
        return []
    if not json.loads(file.read_bytes())["registered"]:
        return [(paths.selector(stream) / paths.WHY_NOT).read_text(encoding="utf-8")]
    return [
        f"MLflow's registry has these experts and their arbiter as metasense-selector-{stream}."
    ]


def calibration_blocks(params: Params, key: str) -> list[str]:
    return [block for model in params.llm.models for block in _model_blocks(model)]


def grounding_blocks(params: Params, name: str) -> list[str]:
    file = paths.grounding(name) / "results.csv"
    return grounding_tables.grounding_blocks(name, read_csv(file))


def _model_blocks(model: str) -> list[str]:
    values, differences = study_of(model)
    main = study_tables.main_systems(values)
    blocks = []
    for group in study_tables.headline_groups(values):
        # Where forms of question differ in ease, even a constant for each ranks answers.
        shown = values["system"].isin([*main, "base_constant"])
        own = values[(values["group"] == group) & shown]
        heads = [name for name in main if name.endswith("_head") and name != FROZEN_HEAD]
        blocks += [
            f"## {model} on {own['n_items'].iloc[0]} held-out questions, {group}",
            study_tables.systems_table(
                own, ("accuracy", "brier", "brier_skill", "ece", "auroc"), brief=True
            ),
            study_tables.differences_table(differences[differences["group"] == group], heads),
        ]
    return blocks
