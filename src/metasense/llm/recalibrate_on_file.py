"""Recalibrate a trained adapter on a few dozen of a user's own questions."""

import shutil
from pathlib import Path

from metasense.datasets.question import Question
from metasense.datasets.question_file import read_question_file
from metasense.errors import MetasenseError
from metasense.files import atomic
from metasense.hardware import choose_hardware
from metasense.llm.accuracy_log import log_accuracy
from metasense.llm.adapter import check_replaceable, load_adapter, read_card, save_head_and_card
from metasense.llm.answer_batches import answer_batches
from metasense.llm.base_model import load_base_model
from metasense.llm.head_fit import GradedAnswers, recalibrate
from metasense.llm.heads import Verifier, check_has_seen
from metasense.llm.recalibration import FEWEST_LABELS
from metasense.settings import HardwareSettings


def recalibrate_on_file(file: Path, adapter: Path, out: Path) -> None:
    """`out` is a copy of the adapter that gives the same answers, with other confidences."""
    card = read_card(adapter)
    if card.head != "verifier":
        raise MetasenseError(f"{adapter} is of the paper's recipe. Only ours can be recalibrated.")
    check_replaceable(out)
    questions = read_question_file(file, "own")
    _check_counts(questions, file)
    hardware = choose_hardware(HardwareSettings())
    base, tokenizer = load_base_model(card.base_model, hardware, card.limits.longest(questions))
    model, head = load_adapter(base, adapter)
    assert isinstance(head, Verifier)  # as the card says
    for form in {question.form for question in questions}:
        check_has_seen(head, free=form == "free")
    batches = answer_batches(model, tokenizer, questions, card.limits, style=card.prompt)
    answers = GradedAnswers.of(batches)
    log_accuracy(answers, card.rule, "questions")
    recalibrate(head, answers, card.rule)
    with atomic(out) as draft:
        shutil.copytree(adapter, draft)
        save_head_and_card(head, card, draft)


def _check_counts(questions: list[Question], file: Path) -> None:
    for form, kind in (("choice", "with choices"), ("free", "without choices")):
        count = sum(question.form == form for question in questions)
        if 0 < count < FEWEST_LABELS:
            raise MetasenseError(
                f"{file} has {count} questions {kind}. Recalibration needs {FEWEST_LABELS} or "
                "none, and about 50 will do."
            )
