"""Have one language model, as published, answer the held-out questions."""

from metasense.hardware import choose_hardware
from metasense.llm.answer_trials import answer_questions
from metasense.llm.base_model import hidden_size_of, load_base_model
from metasense.llm.frozen_head import FrozenFit
from metasense.pipeline import paths
from metasense.pipeline.held_out import held_out_questions, save_answers
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.work_folders import work_folder
from metasense.progress import Progress


def run(params: Params, name: str) -> Outcome:
    llm, hardware = params.llm, choose_hardware(params.hardware)
    questions = held_out_questions(params)
    model, tokenizer = load_base_model(llm.models[name], hardware, llm.limits.longest(questions))
    frozen = FrozenFit.load(paths.frozen(name), hidden_size_of(model))
    head = frozen.head.to(model.device)
    inputs = llm.limits, hardware, questions, paths.frozen(name), paths.input_note(f"llm-{name}")
    table = answer_questions(
        "base",
        model,
        tokenizer,
        head,
        questions,
        frozen.rule,
        llm.limits,
        head_name="frozen",
        prompted=True,
        curve=frozen.curve,
        progress=Progress(work_folder(f"answer_base@{name}", *inputs)),
    )
    settings = {"model": llm.models[name], "limits": llm.limits, "ran_on": str(hardware)}
    return save_answers(table, paths.answers("base", name), settings)
