"""Have one language model, as published, answer the held-out questions."""

from metasense.hardware import choose_hardware
from metasense.llm.answering import answer_questions
from metasense.llm.base_model import load_base_model
from metasense.llm.frozen import Frozen, hidden_size_of
from metasense.stages import paths
from metasense.stages.answering import held_out_questions, saved
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params


def run(params: Params, name: str) -> Outcome:
    llm, hardware, questions = (
        params.llm,
        choose_hardware(params.hardware),
        held_out_questions(params),
    )
    model, tokenizer = load_base_model(llm.models[name], hardware, llm.limits.longest(questions))
    frozen = Frozen.load(paths.frozen(name), hidden_size_of(model))
    head = frozen.head.to(model.device)
    table = answer_questions("base", model, tokenizer, head, questions, frozen.rule, llm.limits)
    settings = {"model": llm.models[name], "limits": llm.limits, "ran_on": str(hardware)}
    return saved(table, paths.answers("base", name), settings)
