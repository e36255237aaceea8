"""Find every model, data set and device before any long work starts, and note their hashes."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from metasense.datasets import ragtruth
from metasense.datasets.decoded_images import NOTE_NAME, note_decoded
from metasense.datasets.image_streams import build_image_set, image_files
from metasense.datasets.question_splits import build_questions, question_files
from metasense.datasets.table_streams import build_table_streams
from metasense.endpoints.settings import read_key
from metasense.errors import MetasenseError, TransientError, is_transient
from metasense.experts.backends import load_expert, locate_model
from metasense.experts.heads import check_probe_labels
from metasense.experts.settings import BACKENDS
from metasense.files import project_folder
from metasense.pipeline import paths
from metasense.pipeline.inputs import note_files
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.stan.opencl import usable_devices
from metasense.stan.toolchain import ensure_toolchain

log = logging.getLogger(__name__)


def run(params: Params) -> Outcome:
    # The quick checks go first, so that they do not wait for gigabytes of weights.
    quick = {"hardware": partial(_check_hardware, params)}
    if params.streams:
        quick["metad"] = partial(_check_stan, params)
        check_streams = _check_tables if params.tables.streams else _check_images
        quick[params.stream_section] = partial(check_streams, params)
    if params.llm.models:
        quick["questions"] = partial(_check_questions, params)
        quick["llm.hosted"] = partial(_check_keys, params)
    _check_all(quick)
    _check_all(
        {f"experts.{name}": partial(_check_expert, params, name) for name in params.experts}
        | {f"llm.models.{name}": partial(_check_llm, params, name) for name in params.llm.models}
        | {f"grounding.{name}": partial(_check_reader, params, name) for name in params.grounding}
    )
    _warn_of_unwatched(params)
    settings: dict[str, object] = {"hardware": params.hardware}
    if params.streams:
        settings["metad"] = {"backend": params.metad.backend}
    public_files = image_files(params.images) + question_files(params.questions)
    return Outcome(
        params=settings,
        metrics={
            "models": len(params.experts) + len(params.llm.models) + len(params.grounding),
            "data_files": len(public_files) + len(params.tables.streams),
        },
    )


def _check_all(checks: Mapping[str, Callable[[], object]]) -> None:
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


def _check_hardware(params: Params) -> None:
    # Here and below, torch is imported only by a project that runs it.
    experts_use_torch = any(BACKENDS[e.backend].uses_torch for e in params.experts.values())
    if params.llm.models or params.grounding or experts_use_torch:
        from metasense.hardware import choose_hardware

        choose_hardware(params.hardware)


def _check_stan(params: Params) -> None:
    ensure_toolchain()
    usable_devices(params.metad)


def _check_keys(params: Params) -> None:
    for hosted in params.llm.hosted.values():
        if hosted.key_variable:
            read_key(hosted.key_variable)


def _check_stream(
    params: Params, name: str, n_items: int, example_labels: list[str], classes: list[str]
) -> None:
    if conflicts := params.length_conflicts(name, n_items):
        keys, cause = conflicts[0]
        raise MetasenseError(f"{'.'.join(map(str, keys))}: {cause}.")
    if any(expert.learns_from_examples for expert in params.experts.values()):
        try:
            check_probe_labels(example_labels, classes)
        except MetasenseError as error:
            raise MetasenseError(f"{params.stream_section}.streams.{name}: {error}") from error


def _check_tables(params: Params) -> None:
    for name, stream in build_table_streams(params.tables).items():
        labels = [example["label"] for example in stream.probe_items]
        _check_stream(params, name, len(stream.items), labels, stream.classes)
    files = [str(stream.file or stream.questions) for stream in params.tables.streams.values()]
    note_files("tables", {file: Path(file) for file in files})


def _check_images(params: Params) -> None:
    images = build_image_set(params.images)
    for name, stream in images.streams.items():
        labels = images.pool.loc[stream.probe_items, "label"].tolist()
        _check_stream(params, name, len(stream.items), labels, stream.classes)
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
    if expert.backend in ("custom", "sklearn"):
        if model and ".py:" in expert.model and not _is_watched(model):
            raise MetasenseError(f"Move {model} into models/, or DVC would miss an edit to it.")
        load_expert(expert, params.hardware)
    note_files(f"expert-{name}", {"weights": model} if model else {})


def _check_llm(params: Params, name: str) -> None:
    from metasense.hub import model_folder
    from metasense.llm.base_model import model_skeleton
    from metasense.llm.lora import resolve_targets

    skeleton = model_skeleton(params.llm.models[name], params.llm.limits.max_length)
    for tuned in params.llm.tuned.values():
        if tuned.model == name:
            resolve_targets(skeleton, tuned.lora.targets)
    note_files(f"llm-{name}", {"weights": model_folder(params.llm.models[name])})


def _check_reader(params: Params, name: str) -> None:
    from metasense.hub import model_folder
    from metasense.scoring.reader import check_reader

    settings = params.grounding[name]
    ragtruth.read_ragtruth(settings.sources, settings.seed)
    check_reader(settings.reader)
    note_files(f"grounding-{name}", {"weights": model_folder(settings.reader)})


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
