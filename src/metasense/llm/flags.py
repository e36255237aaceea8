"""Reasons to distrust a confidence, as replies and scores name them."""

from metasense.llm.packing import Tokenized

ANSWER_CUT = "answer_cut"
INPUT_CUT = "input_cut"
EMPTY = "empty"
UNCALIBRATED = "uncalibrated"
FOREIGN_RESPONSE = "foreign_response"
UNFAMILIAR_INPUT = "unfamiliar_input"
UNCHECKED_INPUT = "unchecked_input"

MEANINGS = {
    ANSWER_CUT: "The answer reached the limit on new tokens, so it may be incomplete.",
    INPUT_CUT: "The input was too long, and the model did not read its start.",
    EMPTY: "The response is empty.",
    UNCALIBRATED: "The confidence ranks responses, and is not a probability.",
    FOREIGN_RESPONSE: "The head learned from its model's own answers, and this is not one.",
    UNFAMILIAR_INPUT: "The head was trained on nothing like this, so it may be far off.",
    UNCHECKED_INPUT: "This adapter cannot tell whether an input is like those it was trained on.",
}


def cut_flags(question: Tokenized) -> list[str]:
    are_cut = {ANSWER_CUT: question.answer_is_cut, INPUT_CUT: question.prompt_is_cut}
    return [flag for flag, is_cut in are_cut.items() if is_cut]
