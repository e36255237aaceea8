"""Find every model, data set and device before any long work starts."""

from collections.abc import Callable
from functools import partial

from metasense.datasets.images import build_image_set, image_files
from metasense.datasets.questions import build_questions, question_files
from metasense.errors import MetasenseError
from metasense.experts.backends import fetch_weights
from metasense.experts.heads import check_probe_labels
from metasense.files import write_text
from metasense.hardware import choose_hardware
from metasense.llm.base_model import model_skeleton
from metasense.llm.hosted import read_key
from metasense.llm.lora import resolve_targets
from metasense.metad.opencl import usable_devices
from metasense.metad.toolchain import ensure_toolchain
from metasense.stages import paths
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params
from metasense.stages.tracking import check_tracking


def run(params: Params) -> Outcome:
    # The quick checks go first, so that they do not wait for gigabytes of weights.
    _check_all(
        {
            "hardware": partial(choose_hardware, params.hardware),
            "metad": partial(_check_stan, params),
            "tracking": check_tracking,
            "images": partial(_check_images, params),
            "questions": partial(build_questions, params.questions),
            "llm.hosted": partial(_check_keys, params),
        }
    )
    _check_all(
        {f"experts.{name}": partial(fetch_weights, e) for name, e in params.experts.items()}
        | {f"llm.models.{name}": partial(_check_llm, params, name) for name in params.llm.models}
    )
    # Always the same, so that checking again makes nothing else run again.
    write_text(paths.PREFLIGHT, "The models, data sets and devices are in place.\n")
    return Outcome(
        params={"hardware": params.hardware, "metad": {"backend": params.metad.backend}},
        metrics={
            "models": len(params.experts) + len(params.llm.models),
            "data_files": len(image_files(params.images) + question_files(params.questions)),
        },
    )


def _check_all(checks: dict[str, Callable[[], object]]) -> None:
    problems = []
    for place, check in checks.items():
        try:
            check()
        except MetasenseError as error:
            problems.append(str(error) if str(error).startswith(place) else f"{place}: {error}")
    if problems:
        raise MetasenseError("\n".join(problems))


def _check_stan(params: Params) -> None:
    ensure_toolchain()
    usable_devices(params.metad)


def _check_keys(params: Params) -> None:
    for hosted in params.llm.hosted.values():
        if hosted.key_variable:
            read_key(hosted.key_variable)


def _check_images(params: Params) -> None:
    images = build_image_set(params.images)
    if any(expert.head == "probe" for expert in params.experts.values()):
        for name, stream in images.streams.items():
            labels = images.pool.loc[stream.probe_items, "label"].tolist()
            try:
                check_probe_labels(labels, stream.classes)
            except MetasenseError as error:
                raise MetasenseError(f"images.streams.{name}: {error}") from error


def _check_llm(params: Params, name: str) -> None:
    limits = params.llm.limits
    long = limits.long_max_length if "ragtruth" in params.questions.sources else 0
    skeleton = model_skeleton(params.llm.models[name], max(limits.max_length, long))
    for tuned in params.llm.tuned.values():
        if tuned.model == name:
            resolve_targets(skeleton, tuned.lora.targets)
