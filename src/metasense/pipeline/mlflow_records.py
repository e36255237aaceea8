"""Record a stage as an MLflow run, under the run of the whole pipeline."""

import logging
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from metasense.errors import MetasenseError
from metasense.pipeline import inputs, paths
from metasense.pipeline.headlines import headlines
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.stage_kinds import all_stages
from metasense.tracking import outbox, store
from metasense.tracking.owners import owner_tags
from metasense.tracking.pipeline_run import current_run, was_asked_for
from metasense.tracking.record import Record, as_params, as_points, flat

_LONGEST_ERROR = 2000
_LONGEST_DESCRIPTION = 8000  # MLflow's limit for a tag
log = logging.getLogger(__name__)


def record_start(stage: str, params: Params) -> Record:
    """Open the stage's run and its parent, so that a kill leaves neither as finished."""
    parent = current_run(params.profile)
    parent.status = "RUNNING"
    opened = Record(
        key=uuid.uuid4().hex,
        name=stage,
        parent=parent.key,
        started=time.time(),
        status="RUNNING",
        tags=parent.tags | owner_tags() | {"stage": stage},
    )
    # The stage's end meets the same trouble, and warns of it once.
    with suppress(MetasenseError, OSError):
        outbox.post(parent)
        outbox.post(opened)
        outbox.send()
    return opened


def record_stage(opened: Record, params: Params, outcome: Outcome) -> None:
    stage = opened.name
    numbers = flat(outcome.metrics, "/") | {"seconds": time.time() - opened.started}
    points = [(name, 0, value) for name, value in numbers.items()]
    points += [(f"{p.chart}/{p.series}", p.step, p.value) for p in outcome.points().itertuples()]
    parent = current_run(params.profile)
    if stage != "summary" and not was_asked_for(stage):
        parent.status = "RUNNING"
    record = opened.ended(well=True)
    record.params = as_params(outcome.params)
    record.points = as_points(points)
    record.models = outcome.models
    artifacts = {"" if path.is_dir() else path.name: path for path in outcome.artifacts}
    with _posting(stage):
        if stage == "summary":
            post_whole_run(parent, params)
        else:
            outbox.post(parent)
        outbox.post(record, artifacts)


def record_failure(opened: Record, params: Params, error: Exception | KeyboardInterrupt) -> None:
    parent = current_run(params.profile)
    record = opened.ended(well=False)
    if isinstance(error, KeyboardInterrupt):
        record.status = "KILLED"
    else:
        record.tags["error"] = store.without_password(str(error))[:_LONGEST_ERROR]
    if parent.status != "RUNNING":  # a flow may yet try again, and ends its run itself
        parent.status = record.status
    with _posting(opened.name):
        outbox.post(parent)
        outbox.post(record)


def post_whole_run(parent: Record, params: Params) -> None:
    """From the files on disk, so the stages that were cached count like those that ran."""
    whole = parent.model_copy()
    whole.params = as_params(params.model_dump())
    whole.points = as_points((name, 0, value) for name, value in headlines(params).items())
    hashes = {f"sha256.{name}": digest for name, digest in inputs.data_hashes().items()}
    whole.tags = parent.tags | hashes | {"complete": "true"}
    if len(summary := paths.SUMMARY.read_text(encoding="utf-8")) <= _LONGEST_DESCRIPTION:
        whole.tags["mlflow.note.content"] = summary
    results = [paths.SUMMARY, paths.REPORT]
    results += [stage.kind.results(stage.key) for stage in all_stages(params) if stage.kind.results]
    artifacts = {str(path.relative_to(paths.DATA)): path for path in results}
    outbox.post(whole, artifacts | {paths.PARAMS.name: paths.PARAMS})


@contextmanager
def _posting(stage: str) -> Iterator[None]:
    """A failure here only warns, since failing the stage would throw its work away."""
    try:
        yield
    except OSError as error:
        log.warning("MLflow will have no record of %s: %s.", stage, error.strerror or error)
    else:
        outbox.send_or_keep()
