"""Reasons to distrust a confidence, as replies and scores name them."""

from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.heads import ConfidenceHead, Verifier
from metasense.llm.packing import Tokenized

ANSWER_CUT = "answer_cut"
INPUT_CUT = "input_cut"
EMPTY = "empty"
UNCALIBRATED = "uncalibrated"
FOREIGN_RESPONSE = "foreign_response"
OTHER_ANSWER = "other_answer"
UNFAMILIAR_INPUT = "unfamiliar_input"
UNCHECKED_INPUT = "unchecked_input"

# Of the flags that a reply can have.
MEANINGS = {
    ANSWER_CUT: "The answer reached the limit on new tokens, so it may be incomplete.",
    INPUT_CUT: "The input was too long, and the model did not read its start.",
    OTHER_ANSWER: "Without the choices, the model would give an answer that is none of them.",
    UNFAMILIAR_INPUT: "The head was trained on nothing like this, so it may be far off.",
    UNCHECKED_INPUT: "This adapter cannot tell whether an input is like those it was trained on.",
}


def cut_flags(question: Tokenized) -> list[str]:
    are_cut = {ANSWER_CUT: question.answer_is_cut, INPUT_CUT: question.prompt_is_cut}
    return [flag for flag, is_cut in are_cut.items() if is_cut]


def input_flags(head: ConfidenceHead, scores: ChoiceScores, row: int, *, free: bool) -> list[str]:
    if not (isinstance(head, Verifier) and head.familiarity.can_tell(free=free)):
        return [UNCHECKED_INPUT]
    is_unfamiliar = head.familiarity.is_unfamiliar(scores.prompt_states[[row]], free=free)
    return [UNFAMILIAR_INPUT] if is_unfamiliar else []
