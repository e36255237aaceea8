"""Which answers count as right, which belong together, and in what order they came."""

import json

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.metad import fit_trials
from metasense.trials import read_trials

from helpers import CASES
from streams import CLASSES, classifier_trials


def accuracies(source, **reading):
    return [group.accuracy for group in read_trials(source, **reading).groups()]


@pytest.fixture
def lab():
    return pd.read_csv(CASES / "ratings-clean.csv")


@pytest.fixture
def answers():
    return classifier_trials(300).drop(columns=["probabilities", "correct"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("true-against-one", [0.790, 0.807]),
        ("answers-unsure", [0.802, 0.790]),
        ("class-named-none", [0.808, 0.790]),
        ("classes-differ-in-case", [0.767, 0.808]),
        ("classes-1.1-and-1.10", [0.797, 0.817]),
        ("thousands-separator", [0.815, 0.807]),
        ("unparsed-confidence", [0.75, 0.5]),
        ("errors-have-other-codes", [0.803, 0.783, 0.8]),
    ],
)
def test_accuracy_is_the_true_one(name, expected):
    rows = fit_trials(CASES / f"{name}.csv")
    assert rows["accuracy"].tolist() == pytest.approx(expected, abs=6e-4)


def test_careless_capitals_make_no_classes(answers):
    rng, careless = np.random.default_rng(0), answers.copy()
    for column in ("label", "prediction"):
        shouted = rng.random(len(answers)) < 0.5
        careless[column] = answers[column].mask(shouted, answers[column].str.upper())
    assert accuracies(careless) == accuracies(answers)


def test_na_in_both_columns_is_no_class(answers):
    rng, gappy = np.random.default_rng(0), answers.copy()
    for column in ("label", "prediction"):
        gappy[column] = answers[column].mask(rng.random(len(answers)) < 0.1, "NA")
    assert sorted(read_trials(gappy).classes) == sorted(CLASSES)


def test_outcomes_may_be_words():
    assert accuracies(pd.DataFrame({"confidence": 1, "correct": ["Correct", "Error"]})) == [0.5]


def test_a_models_failure_to_answer_is_wrong_unless_it_was_seldom_asked(answers):
    def without_answers(rows):
        return answers.assign(**{c: answers[c].mask(rows) for c in ("prediction", "confidence")})

    of_a, wrong = answers["expert"] == "a", answers["label"] != answers["prediction"]
    assert accuracies(without_answers(of_a & wrong)) == accuracies(answers)
    cascade = read_trials(without_answers(of_a & (answers["item"] % 4 > 0)))
    assert len(cascade.groups()[0].outcomes) == 75
    assert "75% of the rows of a" in cascade.warnings[0]


def test_errors_that_the_two_choice_model_would_drop_are_not_dropped():
    assert set(fit_trials(CASES / "errors-have-other-codes.csv")["sdt_model"]) == {"mirror"}
    with pytest.raises(MetasenseError, match="most of the errors"):
        fit_trials(CASES / "errors-have-other-codes.csv", model="two-choice")


def test_one_expert_with_its_own_codes_is_refused(answers):
    numbers = answers["prediction"].map(CLASSES.index).astype(str)
    odd = answers.assign(prediction=answers["prediction"].mask(answers["expert"] == "b", numbers))
    with pytest.raises(MetasenseError, match=r"prediction of b has 0 .* same codes"):
        read_trials(odd)


def test_predictions_that_count_from_1_are_refused(answers):
    numbered = answers[["label", "prediction"]].map(CLASSES.index)
    with pytest.raises(MetasenseError, match="same codes"):
        read_trials(numbered.assign(prediction=numbered["prediction"] + 1, confidence=0.5))


@pytest.mark.parametrize("model", [None, "mirror"])
def test_tasks_that_are_not_choices_are_refused(model):
    with pytest.raises(MetasenseError, match="not a choice task"):
        fit_trials(CASES / "estimation-task.csv", model=model)
    with pytest.raises(MetasenseError, match="--stimulus-split 4"):
        fit_trials(CASES / "graded-stimulus.csv", model=model)


def test_catch_trials_are_not_counted_as_errors(lab):
    lab = lab.drop(columns="accuracy")
    with_catch = pd.concat([lab, lab[::20].assign(stimulus=2)])
    with pytest.raises(MetasenseError, match="--where 'stimulus!=2'"):
        read_trials(with_catch)
    assert accuracies(with_catch, where="stimulus!=2") == accuracies(lab)


def test_punctuation_around_a_prediction_makes_no_error(answers):
    wrapped = answers["prediction"].mask(answers["item"] % 2 == 0, "(" + answers.prediction + ").")
    assert accuracies(answers.assign(prediction=wrapped)) == accuracies(answers)


def test_subjects_of_two_groups_with_the_same_numbers_are_noticed(lab):
    both = lab.assign(group=np.where(lab.index % 300 < 150, "patient", "control"))
    assert "--by group" in read_trials(both).warnings[0]
    assert read_trials(both, by="group").warnings == []


def test_wrong_answers_to_sums_are_not_estimates():
    rng = np.random.default_rng(0)
    label = rng.integers(1000, size=200)
    sums = pd.DataFrame({"label": label, "prediction": label + rng.integers(3, size=200)})
    assert accuracies(sums) == [(sums["label"] == sums["prediction"]).mean()]


def test_a_graded_stimulus_is_split_as_by_hand():
    table = pd.read_csv(CASES / "graded-stimulus.csv")
    rows = fit_trials(table, stimulus_split=4)
    by_hand = table[table["stimulus"] != 4].assign(stimulus=lambda t: 1 + (t["stimulus"] > 4))
    assert rows["m_ratio"].equals(fit_trials(by_hand)["m_ratio"])
    assert rows["n_missing"].sum() == (table["stimulus"] == 4).sum()


def test_where_a_grade_and_the_answers_disagree_the_one_at_chance_gives_way(lab):
    clean = accuracies(lab)
    swapped_keys = lab.assign(response=lab["response"].mask(lab["subject"] == 2, 1 - lab.response))
    assert accuracies(swapped_keys) == clean
    assert accuracies(lab.assign(accuracy=lab["stimulus"])) == clean
    assert "contradicts" in read_trials(swapped_keys).warnings[0]


def test_ids_that_start_anew_in_each_data_set_are_different_items():
    trials = read_trials(CASES / "id-within-dataset.csv")
    assert (list(trials.matrix().items[2:4]), trials.warnings) == (["logic/3", "maths/1"], [])


def test_repeats_are_told_from_duplicates_and_from_merged_experts(answers):
    assert read_trials(CASES / "repeated-samples.csv").warnings == []
    assert "exact duplicates" in read_trials(pd.concat([answers, answers[:30]])).warnings[0]
    merged = answers.assign(size=answers["expert"], expert="llama")
    assert "--by size" in read_trials(merged).warnings[0]
    assert read_trials(merged, by="size").warnings == []
    unnamed = answers.rename(columns={"expert": "system"}).drop(columns="item")
    assert "--column expert=system" in read_trials(unnamed).warnings[0]


@pytest.mark.parametrize("slip", ["Ann", "ann.", "\uff41nn"])
def test_a_name_with_a_slip_of_typing_is_pointed_out(lab, slip):
    names = lab["subject"].astype(str).mask(lab.index < 300, "ann")
    assert read_trials(lab.assign(subject=names)).warnings == []
    slipped = read_trials(lab.assign(subject=names.mask(lab.index == 5, slip)))
    assert "are read as two experts" in slipped.warnings[0]


def test_a_group_with_a_slip_of_typing_is_pointed_out(lab):
    groups = lab.assign(arm=np.take(["patient", "Patient", "control"], lab.index // 300))
    assert "two values of arm" in read_trials(groups, by="arm").warnings[0]


def test_a_block_that_was_pasted_twice_is_noticed_without_items(lab):
    assert "duplicate" in read_trials(pd.concat([lab, lab[100:200]])).warnings[0]


@pytest.mark.parametrize("column", ["label", "prediction", "confidence", "right"])
def test_sorted_rows_are_not_read_as_time(answers, column):
    right = answers["label"] == answers["prediction"]
    rows = answers.assign(right=right, at=answers["item"]).sort_values(column, kind="stable")
    trials = read_trials(rows)
    assert not trials.in_time_order
    assert list(trials.matrix().items) != list(rows["item"].astype(str).unique())
    assert read_trials(rows, keep_order=True).in_time_order
    assert list(read_trials(rows, order_by="at").matrix().items) == list(map(str, range(300)))


def test_times_must_be_unambiguous(answers):
    with pytest.raises(MetasenseError, match="row 1: at is '01/02/2026'"):
        read_trials(answers.assign(at="01/02/2026"), order_by="at")


def test_sound_files_seldom_get_a_warning_even_where_confidence_means_nothing():
    rng, warned = np.random.default_rng(0), 0
    for run in range(100):
        n_experts, n_items = (2, 12)[run % 2], rng.integers(20, 200)
        rows = pd.merge(
            pd.DataFrame({"item": range(n_items), "label": rng.integers(2, size=n_items)}),
            pd.DataFrame({"expert": range(n_experts)}),
            how="cross",
        )
        rows["prediction"] = rows["label"] ^ (rng.random(len(rows)) < rng.uniform(0.05, 0.5))
        rated = rng.integers(1, 5, len(rows))
        rows["confidence"] = (rated, rng.random(len(rows)), rated / 4)[run % 3]
        trials = read_trials(rows.drop(columns="item") if run % 4 < 2 else rows)
        assert trials.scale in ("rating", "probability")
        warned += bool(trials.warnings)
    assert warned <= 2


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("rt>0.2", [2]),
        (["rt>=0.2", "task!=b"], [1]),
        (["task=a", "task=b"], [0, 1, 2]),
        ("task=>50K", [3]),
        ({"task": ">50K"}, [3]),
        ({"rt": "<0.2"}, [0]),
    ],
)
def test_conditions_keep_their_rows(where, kept):
    table = pd.DataFrame(
        {"confidence": range(4), "rt": [0.1, 0.2, 0.3, None], "task": ["a", "a", "b", ">50K"]}
    )
    for source in (table.assign(correct=1), read_trials(table.assign(correct=1))):
        assert read_trials(source, where=where).frame["confidence"].tolist() == kept


def test_a_filter_that_matches_nothing_lists_the_values(lab):
    with pytest.raises(MetasenseError, match=r"subject is never no\. It has 1, 2, 3"):
        read_trials(lab, where="Subject=no")


def test_decoded_trials_stand_for_their_file_and_are_not_decoded_again(lab):
    pd.testing.assert_frame_equal(fit_trials(read_trials(lab)), fit_trials(lab))
    with pytest.raises(MetasenseError, match="decoded already"):
        fit_trials(read_trials(lab), scale="reversed")


def test_describe_says_how_a_file_is_read(capsys):
    assert main(["describe", str(CASES / "label-na.csv"), "--json"]) == 0
    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert (found["scale"], found["experts"]) == ("probability", ["a", "b"])
    assert (found["n_rows"], found["n_left_out"], found["roles"]["label"]) == (1200, 360, "label")
    assert printed.err == f"warning: {found['warnings'][0]}\n"


def test_describe_counts_marks_as_grades(tmp_path, capsys):
    file = tmp_path / "marks.csv"
    file.write_text("item,expert,quality\n1,a,0.25\n1,b,1\n2,a,0.5\n2,b,\n")
    assert main(["describe", str(file), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["by_expert"]
    assert [(row["n_graded"], row["accuracy"]) for row in found] == [(2, 0.375), (1, 1)]


def test_keys_are_turned_into_responses_by_the_grades(lab):
    keys = lab.assign(response=np.where(lab["response"] ^ (lab["subject"] == 2), "f", "j"))
    assert fit_trials(keys)["m_ratio"].equals(fit_trials(lab)["m_ratio"])


def test_a_detection_task_is_split_just_above_absent(lab):
    contrast = lab["stimulus"] * (1 + lab.index % 4)
    graded = lab.assign(stimulus=contrast)
    with pytest.raises(MetasenseError, match=r"absent .* --stimulus-split 0\.5\.$"):
        read_trials(graded.drop(columns="accuracy"))
    assert fit_trials(graded)["m_ratio"].equals(fit_trials(lab)["m_ratio"])


@pytest.mark.parametrize(
    ("column", "values", "kept"),
    [("phase", ["main", "practice"], "phase!=practice"), ("practice", [0, 1], "practice!=1")],
)
def test_practice_trials_are_pointed_out(lab, column, values, kept):
    marked = lab.assign(**{column: np.take(values, lab.index % 300 < 20)})
    assert f"--where '{kept}'" in read_trials(marked).warnings[0]
    assert read_trials(marked, where=kept).warnings == []


def test_a_subject_who_is_named_on_one_row_alone_is_refused(lab):
    with pytest.raises(MetasenseError, match="fill it in down the block"):
        read_trials(lab.assign(subject=lab["subject"].mask(lab["subject"].duplicated())))


def test_a_score_of_0_and_1_grades_free_answers():
    table = pd.DataFrame(
        {"label": ["4", "Paris", "Oslo"], "prediction": ["four", "Paris", "Rome"], "confidence": 1}
    )
    assert read_trials(table.assign(score=[1, 1, 0])).frame["correct"].tolist() == [1, 1, 0]


def test_questions_that_recur_are_items_and_prompt_templates_are_not(answers):
    table = answers.drop(columns="item").sample(frac=1, random_state=0)
    asked = read_trials(table.assign(question="Why " + answers["item"].astype(str)))
    assert asked.matrix().correct.shape == (300, answers["expert"].nunique())
    assert "item" not in read_trials(table.assign(prompt="zero-shot")).frame


def test_labels_that_count_from_1_beside_probabilities_get_no_silent_result():
    rng = np.random.default_rng(0)
    label = rng.integers(4, size=600)
    probabilities = rng.dirichlet(np.ones(5), 600) / 2 + np.eye(5)[label] / 2
    assert read_trials(labels=label, pred_probs=probabilities).warnings == []
    shifted = read_trials(labels=label + 1, pred_probs=probabilities)
    assert "count from 0 in one place and from 1" in " ".join(shifted.warnings)


def test_describe_warns_where_nothing_grades_the_answers(lab):
    found = read_trials(lab[["subject", "confidence"]]).describe()
    assert "--column correct=NAME" in found["warnings"][-1]
