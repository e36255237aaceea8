"""Have one hosted model answer the held-out questions, and state its confidence."""

from metasense.llm.hosted import ask_hosted
from metasense.pipeline import paths
from metasense.pipeline.held_out import held_out_questions, save_answers
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params


def run(params: Params, name: str) -> Outcome:
    hosted = params.llm.hosted[name]
    table = ask_hosted(name, hosted, held_out_questions(params))
    return save_answers(table, paths.answers("hosted", name), {"hosted": hosted})
