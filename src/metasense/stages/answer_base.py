"""Have one language model, as published, answer the validation and test questions."""

from metasense.stages.answering import answer
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, name: str) -> Outcome:
    return answer(params, name, "base", lambda model: (model, None))
