"""Users' tables of rows and texts, as they are really saved."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.datasets.probe_draws import with_every_class_first
from metasense.datasets.table_file import labels_of, read_columns, values_of
from metasense.datasets.table_roles import label_column, unusable_columns
from metasense.datasets.table_settings import TableSettings
from metasense.datasets.table_streams import build_table_streams
from metasense.errors import MetasenseError

from own_tables import customers

CLEAN = customers(60)
SAVED = {
    "semicolons.csv": lambda path: CLEAN.to_csv(path, sep=";", decimal=",", index=False),
    "index.csv": lambda path: CLEAN.to_csv(path),
    "windows.tsv": lambda path: CLEAN.to_csv(path, sep="\t", encoding="utf-16", index=False),
    "r.csv": lambda path: CLEAN.to_csv(path, na_rep="NA", index=False),
    "titled.csv": lambda path: path.write_text("Export, 2024\n\n" + CLEAN.to_csv(index=False)),
    "book.xlsx": lambda path: CLEAN.to_excel(path, index=False),
    "typed.parquet": lambda path: CLEAN.to_parquet(path),
    "lines.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True),
    "columns.json": lambda path: CLEAN.to_json(path),
}


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tables").mkdir()


def stream_of(frame=None, name="t.csv", **settings):
    if frame is not None:
        frame.to_csv(f"tables/{name}", index=False)
    stream = {"file": f"tables/{name}", "label": "churned", "probe": 20} | settings
    return build_table_streams(TableSettings(streams={"s": stream}))["s"]


def contents_and_labels(stream):
    return [(entry["content"], entry["label"]) for entry in stream.probe_items + stream.items]


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_stream(name):
    SAVED[name](Path("tables", name))
    found, clean = stream_of(name=name), stream_of(CLEAN)
    assert contents_and_labels(found) == contents_and_labels(clean)
    assert found.numeric == {"customer_id": False, "age": True, "spend": True, "plan": False}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,250", "980", "12,000.5"], [1250, 980, 12000.5]),
        (["1,250", "0,5", "3"], [1.25, 0.5, 3]),
        (["5%", "?", "True"], [0.05, np.nan, 1]),
        (["$1,871.50", "$3", "12"], [1871.5, 3, 12]),
        (["84.5 kg", "70 kg"], [84.5, 70]),
        (["84 kg", "154 lb"], ["84 kg", "154 lb"]),
        (["None", "mild", "NA"], ["None", "mild", np.nan]),
    ],
)
def test_cells_are_read_by_their_column(cells, expected):
    found = values_of(pd.Series(cells), Path("t.csv"))
    assert found.tolist() == pytest.approx(expected, nan_ok=True)


def test_a_slip_in_a_column_of_numbers_is_named(caplog):
    column = pd.Series([*map(str, range(40)), "l2"], name="age")
    assert values_of(column, Path("t.csv")).count() == 40
    assert "1 cells of age hold no number and count as missing, first 'l2' in row 40" in caplog.text


def test_a_class_has_one_spelling_and_none_is_a_class():
    cells = ["Spam", "spam ", "Spam", "None", "1.0", "1", "1.1", "1.10", ""]
    expected = ["Spam", "Spam", "Spam", "None", "1", "1", "1.1", "1.10"]
    assert labels_of(pd.Series(cells), Path("t.csv")).dropna().tolist() == expected


def test_no_example_is_in_the_stream_and_no_expert_sees_the_label():
    stream = stream_of(CLEAN, ignore=["Customer ID"])
    examples, items = ({e["item"] for e in part} for part in (stream.probe_items, stream.items))
    assert (len(examples), len(items), examples & items) == (20, 40, set())
    assert stream.items[0]["content"].keys() == {"age", "spend", "plan"}


def test_rows_as_written_are_learned_from_the_past():
    stream = stream_of(CLEAN, order="as_written", items=5)
    assert [entry["item"] for entry in stream.items] == [f"s/row-{row}" for row in range(22, 27)]


def test_rows_without_a_label_and_copies_of_examples_are_reported():
    assert stream_of(CLEAN).warnings == []
    doubled = pd.concat([CLEAN, CLEAN, CLEAN.head(2).assign(churned=None)])
    unlabelled, repeated = stream_of(doubled).warnings
    assert "Left out 2 of 122 rows" in unlabelled
    assert "repeat a row that experts learn from" in repeated


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "left"}, "has no column left. It has customer_id, age"),
        ({"probe": 60}, "take 61 rows, and tables/t.csv has 60"),
        ({"ignore": ["customer_id", "age", "spend", "plan"]}, "no column left for the experts"),
    ],
)
def test_settings_that_the_file_cannot_meet_are_refused(settings, message):
    with pytest.raises(MetasenseError, match=f"tables.streams.s: .*{message}"):
        stream_of(CLEAN, **settings)


def test_a_file_without_a_header_is_refused():
    CLEAN.to_csv("t.csv", header=False, index=False)
    with pytest.raises(MetasenseError, match="Add a first row that names the columns"):
        read_columns(Path("t.csv"))


def test_a_rare_class_gets_its_examples_and_a_sound_draw_stays():
    labels = pd.Series(["a"] * 50 + ["b"] * 4)
    assert labels[with_every_class_first(labels, 10)[:10]].value_counts()["b"] == 3
    mixed = pd.Series(["a", "b"] * 20)
    assert with_every_class_first(mixed, 10).tolist() == list(range(40))


def test_columns_that_would_give_the_class_away_are_found():
    frame = CLEAN.sort_values("churned").reset_index(drop=True).rename_axis("row").reset_index()
    frame["code"] = frame["churned"].map({"no": 0, "yes": 1})
    assert unusable_columns(frame.drop(columns="churned"), frame["churned"]) == {
        "row": "differs in every row, as an id does",
        "customer_id": "differs in every row, as an id does",
        "code": "gives the label away",
    }


def test_the_column_of_classes_is_guessed_aloud_and_is_never_a_measurement(caplog):
    assert label_column(CLEAN[["age", "churned", "plan"]], Path("t.csv")) == "churned"
    assert "If they are in plan, delete" in caplog.text
    coordinates = CLEAN.rename(columns={"age": "x", "spend": "y", "churned": "activity"})
    assert label_column(coordinates, Path("t.csv")) == "activity"
    with pytest.raises(MetasenseError, match="does no regression"):
        label_column(CLEAN.assign(rooms=CLEAN["age"] % 4)[["rooms", "spend"]], Path("t.csv"))


def test_items_take_their_ids_and_na_can_be_a_class():
    frame = CLEAN.replace({"churned": {"yes": "NA", "no": "EU"}})
    frame.loc[:9, "churned"] = "APAC"
    assert 'extra_classes: ["NA"]' in stream_of(frame).warnings[0]
    stream = stream_of(frame, id="customer_id", extra_classes=["NA"])
    assert (stream.classes, stream.warnings) == (["APAC", "EU", "NA"], [])
    labels = dict(zip("s/" + frame["customer_id"], frame["churned"], strict=True))
    assert all(labels[entry["item"]] == entry["label"] for entry in stream.items)
    assert "customer_id" not in stream.numeric
