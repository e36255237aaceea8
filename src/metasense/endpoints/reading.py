"""From replies to an answer and its confidence. These are plain functions, and call no server."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from metasense.datasets.grading import normalised
from metasense.endpoints.answer_text import find_answer, find_answer_before_cut
from metasense.endpoints.confidence import (
    blank_stated_confidence,
    stated_confidence,
    token_probability,
)
from metasense.endpoints.reasoning import blank_reasoning
from metasense.endpoints.reply import Reply
from metasense.endpoints.settings import ConfidenceSource

Status = Literal["answered", "refused", "cut", "unreadable"]
_WITHOUT_ANSWER = {
    "refused": "were refused",
    "cut": "reached the limit on tokens before an answer",
    "unreadable": "got a reply without one clear answer",
}


@dataclass(frozen=True)
class ChatAnswer:
    """What a model answered.

    Attributes:
        status: Whether there is an answer, or why not.
        prediction: The text of its choice, or its free answer.
        confidence: None where the reply gives none. No other value ever stands in for it.
        text: The reply without its reasoning and stated confidence, or the cause of a refusal.
    """

    status: Status
    prediction: str | None = None
    confidence: float | None = None
    text: str = ""


def read_answer(
    replies: Sequence[Reply],
    source: ConfidenceSource,
    choices: Mapping[str, str],
    question: str = "",
) -> ChatAnswer:
    """The answer in a model's replies to one prompt.

    Args:
        replies: One reply, or the samples for `agreement`.
        source: Where the confidence comes from.
        choices: Each choice's text by its key, such as B. Empty where the answer is free.
        question: What was asked. A reply's words that only repeat it are not the answer.
    """
    answers = [_read_one(reply, source, choices, question) for reply in replies]
    return _commonest(answers, has_choices=bool(choices)) if source == "agreement" else answers[0]


def gaps_in(name: str, answers: Sequence[ChatAnswer]) -> list[str]:
    """A sentence for each kind of missing answer or confidence, with its count."""
    counts = Counter(answer.status for answer in answers)
    sentences = []
    for status, what in _WITHOUT_ANSWER.items():
        if first := next((answer for answer in answers if answer.status == status), None):
            sentences.append(
                f"{name}: {counts[first.status]:,} of {len(answers):,} prompts {what}, and count "
                f"as wrong. The first: {first.text[:150]!r}"
            )
    if unrated := sum(a.status == "answered" and a.confidence is None for a in answers):
        sentences.append(
            f"{name}: {unrated:,} of {counts['answered']:,} answers came without a confidence."
        )
    return sentences


def _read_one(
    reply: Reply, source: ConfidenceSource, choices: Mapping[str, str], question: str
) -> ChatAnswer:
    if reply.refusal:
        return ChatAnswer("refused", text=reply.refusal)
    visible = blank_reasoning(reply.text)
    text = blank_stated_confidence(visible)
    if reply.is_cut:
        found = find_answer_before_cut(text, choices)
    else:
        found = find_answer(text, choices, question)
    # Where none was asked for, a line such as `confidence = 0.9` may be part of a program.
    shown = (text if source == "stated" else visible).strip()
    if found is None:
        return ChatAnswer("cut" if reply.is_cut else "unreadable", text=shown)
    confidence = None
    if source == "stated":
        confidence = stated_confidence(visible, is_cut=reply.is_cut)
    elif source == "logprobs" and reply.tokens:
        confidence = token_probability(reply.text, found.span, reply.tokens)
    return ChatAnswer("answered", found.answer, confidence, shown)


def _commonest(samples: Sequence[ChatAnswer], *, has_choices: bool) -> ChatAnswer:
    """Its confidence is its share of all the samples. A tie goes to the earliest."""
    answered = [sample for sample in samples if sample.prediction is not None]
    if not answered:
        return samples[0]
    votes = [str(sample.prediction) for sample in answered]
    if not has_choices:
        votes = [normalised(vote) for vote in votes]
    ((winner, count),) = Counter(votes).most_common(1)
    return replace(answered[votes.index(winner)], confidence=count / len(samples))
