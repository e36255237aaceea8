"""A project's `dvc.yaml`: the shipped graph, less the stages that its params do not need."""

import re
from collections.abc import Collection

from metasense.errors import MetasenseError
from metasense.files import shipped
from metasense.pipeline import paths
from metasense.pipeline.params import SELECTING, TEACHING, Params

COMMAND_FOLDER = ".bin"
# DVC cannot leave a stage out by a condition. So for each half, these are its stages, and the
# params and paths by which the stages of both halves refer to it.
_SELECTING_STAGES = ("images", "expert", "costs", "metad", "replay", "selector", "sweep", "cascade")
_SELECTING_ENTRIES = (
    *("images", *SELECTING, "data/trials", "data/costs.json"),
    *("data/metad", "data/replay", "data/sweep", "data/cascade"),
)
_TEACHING_STAGES = (
    *("questions", "frozen", "finetune", "answer_base", "answer_tuned", "answer_hosted"),
    "calibration",
)
# The stage of this name shows that a graph has the section of this name.
_SECTIONS = ("images", "tables", "questions")


def graph_for(sections: Collection[str]) -> str:
    """For a project that has metasense installed, and these sections in its params."""
    text = shipped(str(paths.GRAPH)).read_text(encoding="utf-8")
    # The source is not in the project, so one stamp of its version takes its place.
    text = text.replace("      - src/metasense\n      - stan\n", f"      - {paths.CODE_STAMP}\n")
    text = text.replace("/.venv/bin", f"/{COMMAND_FOLDER}")
    # Either half's first stage may go, and with it the anchor of the plots' options.
    anchor = re.search(r"&curves (.*)", text)
    assert anchor
    if "images" not in sections and "tables" not in sections:
        text = _without_stages(text, _SELECTING_STAGES).replace("*curves", anchor[0], 1)
        text = _without_entries(text, _SELECTING_ENTRIES)
    if "questions" not in sections:
        text = _without_stages(text, _TEACHING_STAGES)
        text = _without_entries(text, [r"llm\.\w+", "data/calibration"])
        # The params come first. The folder stays, since a stream may be of questions.
        text = text.replace(f"      - {TEACHING[0]}\n", "", 1)
    if "tables" in sections:
        # The two sections, their stages and their folders differ in this word alone.
        text = text.replace("images", "tables")
    return text


def sections_out_of_step(sections: Collection[str]) -> list[str]:
    """Those that the params have and the working folder's graph lacks, or the other way round."""
    if not paths.GRAPH.exists():
        return []
    graph = paths.GRAPH.read_text(encoding="utf-8", errors="replace")
    stages = re.findall(r"(?m)^\s+(\w+):\s*$", graph)
    # Every graph has this stage, but for one from an earlier release.
    lacking = ["grounding"] if "grounding" in sections and "grounding" not in stages else []
    return [name for name in _SECTIONS if (name in stages) != (name in sections)] + lacking


def check_graph(params: Params) -> None:
    """Without this, a half that was added to the params would fail with no word of the cause."""
    for section in sections_out_of_step(params.model_fields_set)[:1]:
        if section in params.model_fields_set:
            fault = f"{paths.PARAMS} has `{section}`, and {paths.GRAPH} has no stages for it."
        else:
            fault = f"{paths.PARAMS} has no `{section}`, and {paths.GRAPH} has stages for it."
        if paths.CODE_STAMP.exists():
            raise MetasenseError(f"{fault} Run `metasense init .` to write the stages anew.")
        raise MetasenseError(
            f"{fault} A checkout runs both halves, on images. For other params, make a project "
            "with `metasense init DIR`."
        )


def _without_stages(text: str, names: Collection[str]) -> str:
    return re.sub(rf"(?m)^  (?:{'|'.join(names)}):\n(?:    .*\n)+\n", "", text)


def _without_entries(text: str, patterns: Collection[str]) -> str:
    return re.sub(rf"(?m)^      - (?:{'|'.join(patterns)})\n", "", text)
