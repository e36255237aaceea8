"""Find every model, data set and device before any long work starts, and note their hashes."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from metasense.datasets.decoded_images import NOTE_NAME, note_decoded
from metasense.datasets.image_streams import build_image_set, image_files
from metasense.datasets.question_splits import build_questions, question_files
from metasense.errors import MetasenseError, TransientError, is_transient
from metasense.experts.backends import load_expert, locate_model
from metasense.experts.heads import check_probe_labels
from metasense.files import project_folder
from metasense.hardware import choose_hardware
from metasense.hub import model_folder
from metasense.llm.base_model import model_skeleton
from metasense.llm.hosted import read_key
from metasense.llm.lora import resolve_targets
from metasense.pipeline import paths
from metasense.pipeline.inputs import note_files
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.stan.opencl import usable_devices
from metasense.stan.toolchain import ensure_toolchain

log = logging.getLogger(__name__)


def run(params: Params) -> Outcome:
    # The quick checks go first, so that they do not wait for gigabytes of weights.
    _check_all(
        {
            "hardware": partial(choose_hardware, params.hardware),
            "metad": partial(_check_stan, params),
            "images": partial(_check_images, params),
            "questions": partial(_check_questions, params),
            "llm.hosted": partial(_check_keys, params),
        }
    )
    _check_all(
        {f"experts.{name}": partial(_check_expert, params, name) for name in params.experts}
        | {f"llm.models.{name}": partial(_check_llm, params, name) for name in params.llm.models}
    )
    _warn_of_unwatched(params)
    return Outcome(
        params={"hardware": params.hardware, "metad": {"backend": params.metad.backend}},
        metrics={
            "models": len(params.experts) + len(params.llm.models),
            "data_files": len(image_files(params.images) + question_files(params.questions)),
        },
    )


def _check_all(checks: dict[str, Callable[[], object]]) -> None:
    problems = []
    all_transient = True
    for place, check in checks.items():
        try:
            check()
        except MetasenseError as error:
            problems.append(str(error) if str(error).startswith(place) else f"{place}: {error}")
            all_transient &= is_transient(error)
    if problems:
        raise (TransientError if all_transient else MetasenseError)("\n".join(problems))


def _check_stan(params: Params) -> None:
    ensure_toolchain()
    usable_devices(params.metad)


def _check_keys(params: Params) -> None:
    for hosted in params.llm.hosted.values():
        if hosted.key_variable:
            read_key(hosted.key_variable)


def _check_images(params: Params) -> None:
    images = build_image_set(params.images)
    for name, stream in images.streams.items():
        if conflicts := params.length_conflicts(name, len(stream.items)):
            keys, cause = conflicts[0]
            raise MetasenseError(f"{'.'.join(map(str, keys))}: {cause}.")
        if any(expert.has_probe for expert in params.experts.values()):
            labels = images.pool.loc[stream.probe_items, "label"].tolist()
            try:
                check_probe_labels(labels, stream.classes)
            except MetasenseError as error:
                raise MetasenseError(f"images.streams.{name}: {error}") from error
    files = {str(file): file.locate() for file in image_files(params.images)}
    note_files("images", files, images=images.digest())
    note_decoded(images, paths.input_note(NOTE_NAME))


def _check_questions(params: Params) -> None:
    build_questions(params.questions)
    files = {str(file): file.locate() for file in question_files(params.questions)}
    for name, source in params.questions.sources.items():
        if source.file:
            files[f"questions/{name}"] = Path(source.file)
    note_files("questions", files)


def _check_expert(params: Params, name: str) -> None:
    expert = params.experts[name]
    model = locate_model(expert)
    if expert.backend == "custom":
        if ".py:" in expert.model and not _is_watched(model):
            raise MetasenseError(f"Move {model} into models/, or DVC would miss an edit to it.")
        load_expert(expert, params.hardware)
    note_files(f"expert-{name}", {"weights": model})


def _check_llm(params: Params, name: str) -> None:
    limits = params.llm.limits
    long = limits.long_max_length if "ragtruth" in params.questions.sources else 0
    skeleton = model_skeleton(params.llm.models[name], max(limits.max_length, long))
    for tuned in params.llm.tuned.values():
        if tuned.model == name:
            resolve_targets(skeleton, tuned.lora.targets)
    note_files(f"llm-{name}", {"weights": model_folder(params.llm.models[name])})


def _warn_of_unwatched(params: Params) -> None:
    named = [draw.folder or draw.hub for draw in params.images.draws()]
    for expert in params.experts.values():
        named += [expert.model.partition(":")[0], expert.weights]
    named += params.llm.models.values()
    for name in dict.fromkeys(named):
        if name and Path(name).exists() and not _is_watched(Path(name)):
            log.warning(
                "DVC watches only images/ and models/. After a change to %s, run "
                "`dvc repro --force --single-item preflight` first.",
                name,
            )


def _is_watched(path: Path) -> bool:
    folders = [root / name for root in (Path.cwd(), project_folder()) for name in paths.WATCHED]
    return any(path.resolve().is_relative_to(folder) for folder in folders)
