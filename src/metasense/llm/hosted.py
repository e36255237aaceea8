"""A hosted model as a baseline: it answers and states a confidence, through OpenAI's chat API."""

import logging
import threading

import pandas as pd
from scipy.special import logit

from metasense.datasets.choice_references import refers_to_other_choices
from metasense.datasets.question import Question
from metasense.endpoints.client import ChatClient
from metasense.endpoints.prompt import default_instruction, keyed, listing, numbered, user_message
from metasense.endpoints.reading import ChatAnswer, gaps_in, read_answer
from metasense.endpoints.threads import in_threads
from metasense.llm.grading import is_right, trial_row
from metasense.llm.settings import Hosted
from metasense.trials.stored import StoredTrials

# The study compares its systems on the same questions, so each needs a confidence for all.
_UNSTATED_CONFIDENCE = 0.5
_CONFIDENCE_MARGIN = 0.005  # a stated 0% or 100% is scored as if it were rounded from this far in
log = logging.getLogger(__name__)


def ask_hosted(name: str, settings: Hosted, questions: list[Question]) -> StoredTrials:
    """A missing answer is wrong, and a missing confidence is 0.5. `unread` marks both."""
    client = ChatClient(settings)

    def ask(question: Question, stop: threading.Event) -> ChatAnswer:
        # Numbers, as in the replies that users have cached, unless a choice says "A and C".
        needs_letters = any(map(refers_to_other_choices, question.choices))
        choices = keyed(question.choices) if needs_letters else numbered(question.choices)
        instruction = default_instruction(choices, states_confidence=True)
        message = user_message(listing(question.in_context, choices), instruction)
        return read_answer([client.reply([message], stop=stop)], "stated", choices)

    answers = in_threads(ask, questions, settings.requests_at_once, title=name)
    for sentence in gaps_in(name, answers):
        log.warning("%s", sentence)
    frame = pd.DataFrame(map(_trial_of, questions, answers)).assign(expert=f"hosted_{name}")
    frame["unread"] = frame["confidence"].isna()
    confidence = frame["confidence"].astype(float).fillna(_UNSTATED_CONFIDENCE)
    score = logit(confidence.clip(_CONFIDENCE_MARGIN, 1 - _CONFIDENCE_MARGIN))
    return StoredTrials(frame.assign(confidence=confidence, score=score))


def _trial_of(question: Question, answer: ChatAnswer) -> dict[str, object]:
    prediction = answer.prediction or ""
    if question.choices:
        correct = prediction == question.choices[question.answer]
    else:
        correct = bool(prediction) and is_right(prediction, question)
    return trial_row(question, prediction, correct) | {"confidence": answer.confidence}
