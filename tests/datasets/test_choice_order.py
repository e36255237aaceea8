"""Choices are shuffled, unless one of them refers to the others."""

import json

from metasense.datasets.benchmarks import BENCHMARKS, read_benchmark
from metasense.datasets.choice_references import refers_to_other_choices
from metasense.datasets.free_form import free_form_copy
from metasense.datasets.question import Question
from metasense.datasets.question_settings import QuestionSettings
from metasense.datasets.question_splits import build_questions

REFERRING = [
    "Both A and C",
    "both (a) & (b).",
    "A, B, and D",
    "a. and c. above",
    "B and C only",
    "A only",
    "1 and 3",
    "Neither",
    "All of the above",
    "none of the above; it is a myth",
    "None of these",
    "All the options given are correct",
    "A and B are both true",
    "Like option C, but faster",
    "The first two answers",
    "Same as (b), in winter",
    "A und C",
]
PLAIN = [
    "Both have roots.",
    "All Germans are tall.",
    "above sea level",
    "Most of these birds are blue.",
    "vitamin C",
    "1/2",
    "gram (g)",
    "a cat and a dog",
    "To remember all the answers",
]


def test_references_are_told_from_plain_choices():
    assert [choice for choice in REFERRING + PLAIN if refers_to_other_choices(choice)] == REFERRING


def test_a_users_choices_keep_their_order_only_where_one_refers_to_others(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "questions").mkdir()
    referring = ["rain", "sand", "sand", "dew", "Both A and D"]
    plain = ["rain", "sand", "salt", "dust", "chalk"]
    rows = [
        {"question": f"Wet {number}?", "choices": choices, "answer": choices[-1]}
        for number, choices in enumerate([referring, plain] * 10)
    ]
    (tmp_path / "questions/q.jsonl").write_text("\n".join(json.dumps(row) for row in rows))
    source = {"file": "questions/q.jsonl", "train": 2, "validation": 2, "test": 16}
    questions = build_questions(QuestionSettings(sources={"mine": source}))
    kept = [(q.choices, q.answer) for q in questions if "dew" in q.choices]
    assert kept == [(referring, 4)] * 10
    assert len({q.answer for q in questions if "chalk" in q.choices}) > 2


def test_an_answer_that_refers_to_choices_makes_no_free_question():
    choices = ["rain", "dew", "Both"]
    assert free_form_copy(Question("q", "mine", "Wet?", choices, 0)).references == ["rain"]
    assert free_form_copy(Question("q", "mine", "Wet?", choices, 2)) is None


def test_benchmarks_keep_such_choices_in_order_and_truthfulqa_has_none(data_dir):
    sources = {"generated": {"train": 2, "validation": 2}, "mmlu": {"test": "all"}}
    drawn = {q.item: q.choices for q in build_questions(QuestionSettings(sources=sources))}
    published = read_benchmark("mmlu", BENCHMARKS["mmlu"].file("test"))
    referring = [q for q in published if {"Both A and C", "All of the above"} & set(q.choices)]
    assert len(referring) > 10
    assert all(drawn[question.item] == question.choices for question in referring)
    # Its right choice is always the first, so a question left unshuffled would give that away.
    truthful = read_benchmark("truthfulqa", BENCHMARKS["truthfulqa"].file("test"))
    assert not any(refers_to_other_choices(c) for question in truthful for c in question.choices)
