"""The arbiter that the pipeline registers: `replay.policy`, taught on a stream."""

import json
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from metasense.datasets.table_streams import load_table_stream
from metasense.errors import MetasenseError
from metasense.experts.streams import input_of, stream_of_table
from metasense.pipeline import paths
from metasense.pipeline.params import Params
from metasense.pipeline.replay_inputs import run_settings
from metasense.selection.arbiter import Arbiter, taught_arbiter
from metasense.selection.policies import policy_class
from metasense.selection.runs import obstacle
from metasense.selection.settings import RunSettings
from metasense.tracking.record import Model, arbiter_model
from metasense.trials.matrix import AnswerMatrix

_ALWAYS_KEPT = ("burn_in", "window", "update_every", "seed")


def arbiter_to_register(params: Params, stream: str, matrix: AnswerMatrix) -> Arbiter:
    """It sees no more than its policy needs, since its callers must give all that it saw."""
    policy = policy_class(params.replay.policy)
    settings = run_settings(params, params.replay.seed)
    if policy.needs_input:
        matrix = replace(matrix, input=_texts(stream, matrix))
    if reason := obstacle(matrix, policy, matrix.scored(settings.burn_in)):
        raise MetasenseError(f"replay.policy is {policy.name}, which {reason}.")
    probabilities = matrix.probabilities if policy.needs_probabilities else None
    matrix = replace(matrix, score=None, probabilities=probabilities)
    # Another policy's setting must not change the file, or the selector would be made again.
    kept = settings.model_dump(include={*_ALWAYS_KEPT, *policy.uses_settings})
    costs = None
    if params.replay.budget:
        costs = json.loads(paths.COSTS.read_bytes())["costs"]
        kept["budget"] = max(params.replay.budget * max(costs.values()), min(costs.values()))
    return taught_arbiter(matrix.with_costs(costs), policy, RunSettings(**kept))


def model_of(params: Params, stream: str) -> Model:
    """The arbiter's entry in the registry, with the columns that its policy reads."""
    policy = policy_class(params.replay.policy)
    model = arbiter_model(stream, paths.arbiter(stream).name, params.experts, predictions=True)
    if policy.needs_probabilities:
        model.columns |= {f"{expert}.probabilities": "doubles" for expert in params.experts}
    if policy.needs_input:
        model.columns["input"] = "string"
    return model


def _texts(stream: str, matrix: AnswerMatrix) -> NDArray[np.object_]:
    """Of the matrix's items. The trial tables do not hold them."""
    items = stream_of_table(stream, load_table_stream(paths.TABLES, stream)).items
    texts = {item.id: input_of(item) for item in items}
    return np.array([texts[name] for name in matrix.items], dtype=object)
