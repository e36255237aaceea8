"""Draw the train, validation and test questions, so that no question is in two of them."""

import itertools
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from metasense.datasets.benchmarks import BENCHMARKS, read_benchmark
from metasense.datasets.choice_references import refers_to_other_choices
from metasense.datasets.data_files import DataFile
from metasense.datasets.free_form import NQ_OPEN, free_form_copy, read_natural_questions
from metasense.datasets.generated import generated_questions
from metasense.datasets.paper_examples import paper_examples
from metasense.datasets.question import Question, wording
from metasense.datasets.question_file import read_question_file
from metasense.datasets.question_settings import RETIRED, SPLITS, QuestionSettings
from metasense.datasets.seeds import rng_for
from metasense.errors import MetasenseError

_FILES = {"nq_open": [NQ_OPEN]}
log = logging.getLogger(__name__)


def build_questions(settings: QuestionSettings) -> list[Question]:
    """The questions of every split, and then any examples for the paper's recipe."""
    if RETIRED in settings.sources:
        log.warning(
            "questions.sources.%s is left out, since the `grounding` stage has taken its place. "
            "docs/score.md shows how to add that.",
            RETIRED,
        )
    questions: list[Question] = []
    for split in SPLITS:
        taken = {wording(question) for question in questions}
        questions += _draw_split(settings, split, taken)
    if examples := settings.examples:
        benchmark = _pool("truthfulqa", None, "train", settings.seed) if examples.truthfulqa else []
        held_out = {wording(question) for question in questions if question.split != "train"}
        questions += paper_examples(list(benchmark), held_out, examples.count, settings.seed)
    return questions


def question_files(settings: QuestionSettings) -> list[DataFile]:
    """The files of the public data sets that the splits draw from."""
    used = []
    for source, counts in settings.drawn_from.items():
        used += [(source, split) for split in SPLITS if counts.of(split)]
    if settings.examples and settings.examples.truthfulqa:
        used.append(("truthfulqa", "train"))
    files = [BENCHMARKS[source].file(split) for source, split in used if source in BENCHMARKS]
    files += [file for source, _ in used for file in _FILES.get(source, [])]
    return list(dict.fromkeys(files))


def _draw_split(settings: QuestionSettings, split: str, taken: set[str]) -> list[Question]:
    """`taken` holds the wordings that other splits have."""
    seed = settings.seed
    drawn = []
    for source, counts in settings.drawn_from.items():
        if wanted := counts.of(split):
            pool = _pool(source, counts.file, split, seed)
            unused = (question for question in pool if wording(question) not in taken)
            drawn += _take(unused, wanted, f"questions.sources.{source}.{split}")
    drawn = [replace(_with_shuffled_choices(question, seed), split=split) for question in drawn]
    if wanted := settings.free_form.of(split):
        copies = (free_form_copy(question) for question in _shuffled(drawn, seed, split))
        possible = (copy for copy in copies if copy is not None)
        drawn += _take(possible, wanted, f"questions.free_form.{split}")
    return drawn


def _with_shuffled_choices(question: Question, seed: int) -> Question:
    """TruthfulQA always lists the right choice first. A repeated choice would split its odds."""
    if not question.choices:
        return question
    right = question.choices[question.answer]
    if any(refers_to_other_choices(choice) for choice in question.choices):
        # Repeats stay too, since dropping one would move the letters of the rest.
        return replace(question, answer=question.choices.index(right))
    choices = list(dict.fromkeys(question.choices))
    rng_for(seed, question.item).shuffle(choices)
    return replace(question, choices=choices, answer=choices.index(right))


def _take(pool: Iterable[Question], wanted: int | str, key: str) -> list[Question]:
    count = wanted if isinstance(wanted, int) else None
    drawn = list(itertools.islice(pool, count))
    if len(drawn) < (count or 1):
        raise MetasenseError(
            f"{key} is {wanted}, but only {len(drawn)} questions are left once the other splits "
            "have theirs. Ask for fewer."
        )
    return drawn


def _pool(source: str, own_file: str | None, split: str, seed: int) -> Iterable[Question]:
    if own_file:
        return _shuffled(read_question_file(Path(own_file), source), seed, source)
    if source == "generated":
        return generated_questions(rng_for(seed, source))
    if source == "nq_open":
        return _shuffled(read_natural_questions(), seed, source)
    file = BENCHMARKS[source].file(split)
    return _shuffled(read_benchmark(source, file), seed, str(file))


def _shuffled(questions: list[Question], seed: int, purpose: str) -> list[Question]:
    return [questions[row] for row in rng_for(seed, purpose).permutation(len(questions))]
