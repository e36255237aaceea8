"""The table of the kinds of stage. `dvc.yaml` joins them into a graph.

A stage is named `KIND`, or `KIND@KEY` where its kind runs once for each expert, stream or model.
Its entry point is `run` in `stages/KIND.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from metasense.pipeline import paths

if TYPE_CHECKING:
    from metasense.pipeline.params import Params


@dataclass(frozen=True)
class Demand:
    """What a stage asks of a machine. `service/resources.py` turns it into cores and memory."""

    threads: int | None = 1  # the most that it uses; None for all that `hardware.threads` allows
    models: tuple[str, ...] = ()  # the input notes of those that it loads, one at a time
    processes: int = 1
    idle_machine: bool = False


def _light(params: Params, key: str) -> Demand:
    return Demand()


def _a_thread_for_each_chain(params: Params, stream: str) -> Demand:
    return Demand(threads=params.metad.chains)


def _one_expert(params: Params, name: str) -> Demand:
    return Demand(threads=None, models=(f"expert-{name}",))


def _each_expert(params: Params, key: str) -> Demand:
    # Timings are true only on an idle machine, and counting needs next to nothing.
    has_users_code = any(expert.is_user_code for expert in params.experts.values())
    return Demand(
        models=tuple(f"expert-{name}" for name in params.experts),
        idle_machine=params.cascade.cost == "seconds" or has_users_code,
    )


def _all_experts(params: Params, stream: str) -> Demand:
    return Demand(threads=None, models=tuple(f"expert-{name}" for name in params.experts))


def _base_model(params: Params, name: str) -> Demand:
    return Demand(threads=None, models=(f"llm-{name}",))


def _tuned_model(params: Params, name: str) -> Demand:
    return _base_model(params, params.llm.tuned[name].model)


def _training(params: Params, name: str) -> Demand:
    tuned = params.llm.tuned[name]
    return Demand(threads=None, models=(f"llm-{tuned.model}",), processes=tuned.training.processes)


def _reader(params: Params, name: str) -> Demand:
    return Demand(threads=None, models=(f"grounding-{name}",))


@dataclass(frozen=True)
class StageKind:
    """All that the rest of the code knows of one kind of stage.

    Attributes:
        keys: Gives the names that it runs once for. Without it, there is one such stage.
        is_needed: Says whether the params call for that one stage.
        demand: Gives what the stage with a key asks of a machine.
        has_shards: Whether its entry point has a `run_shard`, for workers to share the work.
        results: Gives the folder of tables and figures for a key. The whole run's record has it.
        headlines: A regular expression for those of its metrics that runs are compared by.
        summary: The function in `pipeline/summaries.py` that writes its part of the summary.
        extra_sources: Files of the package that decide its results, beside those that it imports.
    """

    keys: Callable[[Params], Collection[str]] | None = None
    is_needed: Callable[[Params], bool] = lambda params: True
    demand: Callable[[Params, str], Demand] = _light
    has_shards: bool = False
    results: Callable[[str], Path] | None = None
    headlines: str | None = None
    summary: str | None = None
    extra_sources: tuple[str, ...] = ()


def _streams(params: Params) -> Collection[str]:
    return params.streams


def _selects(params: Params) -> bool:
    return bool(params.streams)


def _teaches(params: Params) -> bool:
    return bool(params.llm.models)


# Headlines and the summary follow this order, and MLflow's UI opens on the first headline.
KINDS = {
    "replay": StageKind(
        keys=_streams,
        results=paths.replay,
        headlines="best_single|.*/accuracy|(linucb|metacognitive)/gain.*",
        summary="replay_blocks",
        extra_sources=("pipeline/params.py",),
    ),
    "sweep": StageKind(
        keys=_streams,
        results=paths.sweep,
        headlines="[^/]+/(best_single|(fusion|linucb|metacognitive)(/.*)?/accuracy)",
        summary="sweep_blocks",
    ),
    "cascade": StageKind(
        keys=_streams,
        results=paths.cascade,
        headlines=".*/(accuracy|cost_share)",
        summary="cascade_blocks",
    ),
    "metad": StageKind(
        keys=_streams,
        demand=_a_thread_for_each_chain,
        results=paths.metad,
        headlines="mean_meta_d/.*|doubtful_updates",
        summary="metad_blocks",
    ),
    "calibration": StageKind(
        is_needed=_teaches,
        results=lambda key: paths.CALIBRATION,
        headlines=".*/(accuracy|auroc|brier|ece)",
        summary="calibration_blocks",
        extra_sources=("datasets/question_settings.py", "llm/settings.py"),
    ),
    "grounding": StageKind(
        keys=lambda params: params.grounding,
        demand=_reader,
        results=paths.grounding,
        headlines="new_sources/all/.*",
        summary="grounding_blocks",
        extra_sources=("scoring/settings.py",),
    ),
    "code": StageKind(),
    "preflight": StageKind(headlines="models", extra_sources=("pipeline/params.py",)),
    "images": StageKind(
        is_needed=lambda params: bool(params.images.streams), headlines=".*/items|left_out"
    ),
    "tables": StageKind(is_needed=lambda params: bool(params.tables.streams), headlines=".*/items"),
    "questions": StageKind(is_needed=_teaches, headlines="test/.*"),
    "expert": StageKind(
        keys=lambda params: params.experts,
        demand=_one_expert,
        has_shards=True,
        headlines="[^/]+/(accuracy|auroc|brier|ece)",
    ),
    "costs": StageKind(is_needed=_selects, demand=_each_expert, headlines=".*"),
    "selector": StageKind(keys=_streams, demand=_all_experts, summary="selector_blocks"),
    "frozen": StageKind(keys=lambda params: params.llm.models, demand=_base_model, headlines=".*"),
    "finetune": StageKind(
        keys=lambda params: params.llm.tuned,
        demand=_training,
        headlines="last_epoch/loss|lora_weights",
    ),
    "answer_base": StageKind(
        keys=lambda params: params.llm.models, demand=_base_model, headlines=".*"
    ),
    "answer_tuned": StageKind(
        keys=lambda params: params.llm.tuned, demand=_tuned_model, headlines=".*"
    ),
    "answer_hosted": StageKind(keys=lambda params: params.llm.hosted, headlines=".*"),
    "summary": StageKind(extra_sources=("pipeline/params.py",)),
}


@dataclass(frozen=True)
class Stage:
    """One node of the graph."""

    name: str
    kind: StageKind
    key: str  # empty where the kind has none


def stage_named(name: str) -> Stage:
    """A stage that a user has added to `dvc.yaml` counts as a light one."""
    kind, _, key = name.partition("@")
    return Stage(name, KINDS.get(kind, StageKind()), key)


def all_stages(params: Params) -> list[Stage]:
    """Those that these params give, in the table's order."""
    names = []
    for name, kind in KINDS.items():
        if kind.keys:
            names += [f"{name}@{key}" for key in kind.keys(params)]
        elif kind.is_needed(params):
            names.append(name)
    return [stage_named(name) for name in names]
