"""Put the fitted experts and their arbiter in one model, test it, and register it."""

import contextlib
import logging
import tempfile
from pathlib import Path
from typing import Literal

import numpy as np

from metasense.datasets.table_streams import load_table_stream
from metasense.deployment.bundle import Card, write_bundle
from metasense.deployment.selector import Selector
from metasense.errors import MetasenseError, is_transient
from metasense.experts.expert import ExpertAnswer
from metasense.experts.streams import LabelledStream
from metasense.files import atomic, write_text
from metasense.pipeline import paths
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.streams import load_streams
from metasense.tracking.record import Model
from metasense.trials.stored import read_stored

_ITEMS_TESTED = 16
# In reduced precision, batches of other sizes round differently.
_TOLERANCE = 0.05
log = logging.getLogger(__name__)


def run(params: Params, name: str) -> Outcome:
    stream, output = load_streams(params)[name], paths.selector(name)
    card = Card(kind=params.item_kind, classes=stream.classes, columns=_columns(params, name))
    fitted = {expert: paths.fitted(expert) / name for expert in params.experts}
    settings = {"experts": list(params.experts)}
    try:
        with atomic(output) as folder:
            write_bundle(folder, card, params.experts, fitted, paths.arbiter(name))
            answers = _answers_elsewhere(folder.resolve(), params, stream)
            # An endpoint fits nothing, and need not give the same reply twice.
            local = [e for e, entry in params.experts.items() if entry.backend != "endpoint"]
            gap = max((_largest_gap(expert, name, answers[expert]) for expert in local), default=0)
    except MetasenseError as error:
        if is_transient(error):
            raise
        # The study of these experts stands, whether or not they can be deployed.
        log.warning(why_not := f"No selector was registered for {name}. {error}")
        with atomic(output) as folder:
            write_text(folder / paths.WHY_NOT, why_not)
        return Outcome(settings, {"registered": 0})
    model = Model(
        kind="selector", name=f"metasense-selector-{name}", artifact=".", columns={**card.columns}
    )
    metrics = {"registered": 1, "largest_confidence_gap": gap}
    return Outcome(settings, metrics, artifacts=[output], models=[model])


def _columns(params: Params, name: str) -> dict[str, Literal["binary", "double", "string"]]:
    """Those of the model's input."""
    match params.item_kind:
        case "images":
            return {"image": "binary"}
        case "texts":
            return {"text": "string"}
        case "questions":
            return {"question": "string"}
    numeric = load_table_stream(paths.TABLES, name).numeric
    return {column: "double" if is_number else "string" for column, is_number in numeric.items()}


def _answers_elsewhere(
    folder: Path, params: Params, stream: LabelledStream
) -> dict[str, list[ExpertAnswer]]:
    """Away from the project, as in a deployment, where its relative paths lead nowhere."""
    with tempfile.TemporaryDirectory() as elsewhere, contextlib.chdir(elsewhere):
        return Selector(folder, params.hardware).answers(stream.items[:_ITEMS_TESTED])


def _largest_gap(expert: str, stream: str, answers: list[ExpertAnswer]) -> float:
    """The arbiter's `p_correct` holds only for the experts that it learned from."""
    trials = read_stored(paths.trials(expert, stream)).frame.head(len(answers))
    confidences = np.array([answer.confidence for answer in answers], dtype=float)
    gaps = np.abs(np.nan_to_num(confidences) - trials["confidence"].fillna(0).to_numpy())
    if gaps.max() > _TOLERANCE:
        raise MetasenseError(
            f"Once saved and loaded, {expert} gives another answer to "
            f"{trials['item'].iloc[gaps.argmax()]}. Its `save` and `load` must keep all that `fit` "
            "learned; check_expert tests that."
        )
    return float(gaps.max())
