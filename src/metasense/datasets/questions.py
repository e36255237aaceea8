"""Draw the train, validation and test questions, so that no question is in two of them."""

import itertools
from collections.abc import Iterable
from dataclasses import replace

from metasense.datasets.benchmarks import BENCHMARKS, read_benchmark
from metasense.datasets.generated import generated_questions
from metasense.datasets.question import Question
from metasense.datasets.question_settings import SPLITS, QuestionSettings
from metasense.datasets.seeding import rng_for
from metasense.datasets.sources import DataFile
from metasense.errors import MetasenseError


def build_questions(settings: QuestionSettings) -> list[Question]:
    questions: list[Question] = []
    for split in SPLITS:
        claimed = {_wording(question) for question in questions}
        for source, counts in settings.sources.items():
            if not (wanted := counts.of(split)):
                continue
            free = (q for q in _pool(source, split, settings.seed) if _wording(q) not in claimed)
            drawn = list(itertools.islice(free, None if wanted == "all" else wanted))
            if len(drawn) < (1 if wanted == "all" else wanted):
                raise MetasenseError(
                    f"questions.sources.{source}.{split} is {wanted}, but only {len(drawn)} "
                    "questions are left once the other splits have theirs. Ask for fewer."
                )
            questions += [replace(_shuffled(q, settings.seed), split=split) for q in drawn]
    return questions


def question_files(settings: QuestionSettings) -> list[DataFile]:
    files = (
        BENCHMARKS[source].file(split)
        for source, counts in settings.sources.items()
        for split in SPLITS
        if source in BENCHMARKS and counts.of(split)
    )
    return list(dict.fromkeys(files))


def _pool(source: str, split: str, seed: int) -> Iterable[Question]:
    if source == "generated":
        return generated_questions(rng_for(seed, source))
    file = BENCHMARKS[source].file(split)
    questions = read_benchmark(source, file)
    return (questions[row] for row in rng_for(seed, str(file)).permutation(len(questions)))


def _wording(question: Question) -> str:
    """Benchmarks repeat questions under new ids, with other case, spacing or final marks."""
    return " ".join(question.text.casefold().split()).rstrip(" .?:")


def _shuffled(question: Question, seed: int) -> Question:
    """TruthfulQA always lists the right choice first. A repeated choice would split its odds."""
    choices = list(dict.fromkeys(question.choices))
    rng_for(seed, question.item).shuffle(choices)
    return replace(
        question, choices=choices, answer=choices.index(question.choices[question.answer])
    )
