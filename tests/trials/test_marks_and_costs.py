"""A judge's marks and the costs of calls, as people save them."""

import numpy as np
import pandas as pd
import pytest

from metasense.errors import MetasenseError
from metasense.trials import read_trials

ROWS = pd.DataFrame({"item": [1, 2, 3], "correct": [1, 0, 1]})


@pytest.mark.parametrize("mark", ["quality", "score", "judge_score"])
def test_a_wide_table_of_marks_is_read(mark, tmp_path):
    lines = [f"id,prompt,big_{mark},mini_{mark},big_cost,mini_cost", "q0,Hi,0.9,0.4,8,1"]
    (tmp_path / "wide.csv").write_text("\n".join([*lines, "q1,Why?,1,0.2,9,2"]))
    columns = {} if mark == "quality" else {"quality": mark}
    matrix = read_trials(tmp_path / "wide.csv", columns=columns).matrix()
    assert (matrix.experts, matrix.has_quality) == (("big", "mini"), True)
    assert matrix.correct.tolist() == [[0.9, 0.4], [1, 0.2]]
    assert matrix.call_costs.tolist() == [[8, 1], [9, 2]]
    assert matrix.input.tolist() == ["Hi", "Why?"]


def test_columns_of_quality_beside_an_outcome_make_no_experts():
    assert read_trials(ROWS.assign(image_quality=0.5, audio_quality=0.7)).experts == ("all",)


@pytest.mark.parametrize("mark", ["score", "judge_score"])
def test_a_mark_under_another_name_gets_its_flag(mark, tmp_path):
    (tmp_path / "marks.csv").write_text(f"id,model,{mark}\nq0,big,0.9\nq0,mini,0.4\n")
    for source in (tmp_path / "marks.csv", pd.read_csv(tmp_path / "marks.csv")):
        with pytest.raises(MetasenseError, match="--column quality=NAME"):
            read_trials(source).require("outcome")
        assert read_trials(source, columns={"quality": mark}).has_quality


@pytest.mark.parametrize(
    ("cells", "amounts"),
    [
        (["$0.000246", "$ 1,250", None], [0.000246, 1250, np.nan]),
        (["0,25 €", "€2", "3"], [0.25, 2, 3]),
    ],
)
def test_a_cost_may_have_a_sign_of_currency(cells, amounts):
    np.testing.assert_array_equal(read_trials(ROWS.assign(cost=cells)).frame["cost"], amounts)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["$1", "€1", "$1"], "in both $ and €"), (["$1", "free", "$1"], "'free', not an amount")],
)
def test_costs_that_cannot_be_added_up_are_not_used(cells, cause):
    trials = read_trials(ROWS.assign(cost=cells))
    assert "cost" not in trials.frame
    assert cause in trials.warnings[0]


def test_a_column_that_may_be_the_cost_is_named():
    assert "add --column cost=cost_usd." in " ".join(read_trials(ROWS.assign(cost_usd=1)).account())
    assert "--column cost" not in " ".join(read_trials(ROWS.assign(costume=1)).account())
