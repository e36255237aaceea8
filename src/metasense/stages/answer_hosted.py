"""Have one hosted model answer the held-out questions, and state its confidence."""

from metasense.files import cache_dir
from metasense.llm.hosted import Client, ask_hosted
from metasense.stages import paths
from metasense.stages.answering import held_out_questions, saved
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, name: str) -> Outcome:
    hosted = params.llm.hosted[name]
    client = Client(hosted, cache_dir() / "replies")
    table = ask_hosted(name, client, held_out_questions(params), hosted.requests_at_once)
    return saved(table, paths.answers("hosted", name), {"hosted": hosted})
