"""What the two answering stages share."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from metasense.datasets.question import read_questions
from metasense.hardware import choose_hardware
from metasense.llm.answering import answer_questions
from metasense.llm.base_model import load_base_model
from metasense.llm.head import ConfidenceHead
from metasense.llm.packing import tokenize
from metasense.stages import paths
from metasense.stages.outcome import Outcome
from metasense.stages.params import Params
from metasense.trials.table import write_trials

Adapt = Callable[[Any], tuple[Any, ConfidenceHead | None]]


def answer(params: Params, name: str, weights: str, adapt: Adapt) -> Outcome:
    llm, hardware = params.llm, choose_hardware(params.hardware)
    questions = read_questions(paths.QUESTIONS, "validation", "test")
    base, tokenizer = load_base_model(llm.models[name], hardware, llm.max_length)
    tokenized = tokenize(questions, tokenizer, llm.max_length)
    table = answer_questions(*adapt(base), questions, tokenized, llm.batch_size)
    write_trials(table, paths.answers(name, weights))

    test = table.frame[table.frame["split"] == "test"].sort_values("score", ascending=False)
    by_system = test.groupby("expert")["correct"]
    surest_first = pd.DataFrame({system: rows.to_numpy() for system, rows in by_system})
    return Outcome(
        params={"model": llm.models[name], "max_length": llm.max_length, "ran_on": str(hardware)},
        metrics={"accuracy": table.frame.groupby("split")["correct"].mean().to_dict()},
        curves={"accuracy_of_the_surest": surest_first.expanding().mean().rename(lambda n: n + 1)},
        artifacts=[paths.answers(name, weights)],
    )
