"""Have one tuned language model answer the validation and test questions."""

from metasense.llm.adapter import load_adapter
from metasense.stages import paths
from metasense.stages.answering import answer
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, name: str) -> Outcome:
    return answer(params, name, "tuned", lambda model: load_adapter(model, paths.adapter(name)))
