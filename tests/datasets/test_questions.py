import math
import re

import numpy as np
import pandas as pd
import pytest

from metasense.datasets.question_settings import QuestionSettings
from metasense.datasets.question_splits import build_questions
from metasense.errors import MetasenseError

from helpers import profile

EVERYTHING = {"train": "all", "validation": "all", "test": "all"}


@pytest.fixture
def write_arc(tmp_path, monkeypatch):
    monkeypatch.setenv("METASENSE_DATA_DIR", str(tmp_path))
    (tmp_path / "arc_easy").mkdir()

    def write(**splits):
        defaults = {split: [(f"{split}?", "AB", "A")] for split in EVERYTHING}
        for split, rows in (defaults | splits).items():
            pd.DataFrame(
                {
                    "question": text,
                    "choices": {"text": ["first", "second"], "label": list(labels)},
                    "answerKey": key,
                }
                for text, labels, key in rows
            ).to_parquet(tmp_path / f"arc_easy/{split}.parquet")
        return QuestionSettings(sources={"arc_easy": EVERYTHING})

    return write


def solve(text):
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    rules = {
        "+": sum,
        "times": math.prod,
        "next": lambda n: 2 * n[-1] - n[-2],
        "largest": max,
        "smallest": min,
    }
    for word, rule in rules.items():
        if word in text:
            return rule(numbers)
    return numbers[["first", "second", "third", "last"].index(text.split()[3])]


def test_generated_questions_are_distinct_and_their_answers_are_right():
    counts = {"train": 600, "validation": 100, "test": 100}
    questions = build_questions(QuestionSettings(sources={"generated": counts}))
    assert len({q.text for q in questions}) == len({q.item for q in questions}) == 800
    assert [q.choices[q.answer] for q in questions] == [f"{solve(q.text)}." for q in questions]
    assert np.bincount([q.answer for q in questions]).min() > 150


def test_answer_keys_may_be_letters_or_digits(write_arc):
    questions = build_questions(write_arc(test=[("x?", "AB", "B"), ("y?", "12", "2")]))
    assert [q.choices[q.answer] for q in questions if q.split == "test"] == ["second", "second"]


def test_a_test_question_that_the_training_file_repeats_is_not_trained_on(write_arc):
    train = [("why is  ICE cold", "AB", "A"), ("Other?", "AB", "A")]
    questions = build_questions(write_arc(train=train, test=[("Why is ice cold?", "AB", "A")]))
    assert [q.text for q in questions if q.split == "train"] == ["Other?"]


def test_a_key_that_names_no_choice_is_reported_with_its_row(write_arc):
    with pytest.raises(MetasenseError, match=r"test\.parquet, row 2 needs"):
        build_questions(write_arc(test=[("x?", "AB", "A"), ("y?", "AB", "E")]))


def test_the_paper_profile_reads_every_benchmark_and_splits_by_question(data_dir):
    frame = pd.DataFrame(build_questions(profile("paper").questions))
    sizes = frame["split"].value_counts()
    assert sizes["example_train"] + sizes["example_validation"] == 4000
    assert sizes["example_validation"] == pytest.approx(400, abs=1)
    # Each recipe has training questions of its own, which the other's may repeat.
    for other_recipe in (["train"], ["example_train", "example_validation"]):
        own = frame[~frame["split"].isin(other_recipe)]
        assert own.groupby("text")["split"].nunique().max() == 1
    examples, frame = frame[frame["set_confidence"].notna()], frame[frame["set_confidence"].isna()]
    assert set(examples["set_confidence"]) == {0.95, 0.7, 0.1}
    assert set(examples.loc[examples["answer"] < 0, "set_confidence"]) == {0.1}
    assert frame["source"].nunique() == 8
    assert set(frame.loc[frame["split"] != "test", "source"]) == {
        "arc_easy",
        "arc_challenge",
        "generated",
    }
    # TruthfulQA's file lists the right choice first.
    assert (frame.loc[frame["source"] == "truthfulqa", "answer"] == 0).mean() < 0.3
