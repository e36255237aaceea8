import json

import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.scoring.response_file import read_responses
from metasense.scoring.rows import Row, row_from

ASKED = [{"role": "user", "content": "Where?"}]
ROWS = [
    {"question": "Where?", "context": ["In Rome.", "It's old."], "response": "Rome,\nsurely"},
    {"question": "Where?", "context": None, "response": "NA"},
]


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "tsv", "parquet", "xlsx"])
def test_every_format_gives_the_same_rows(suffix, tmp_path):
    frame, path = pd.DataFrame(ROWS), tmp_path / f"rows.{suffix}"
    writers = {
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "json": lambda: frame.to_json(path),
        "csv": lambda: frame.to_csv(path, sep=";", encoding="utf-16"),
        "tsv": lambda: frame.to_csv(path, sep="\t", index=False),
        "parquet": lambda: frame.to_parquet(path),
        "xlsx": lambda: frame.to_excel(path),
    }
    writers[suffix]()
    assert [given.row for given in read_responses(path, {})] == [
        Row("Rome,\nsurely", ASKED, "In Rome.\n\nIt's old."),
        Row("NA", ASKED, ""),
    ]


@pytest.mark.parametrize(
    ("context", "text"),
    [
        ([{"page_content": "In Rome.", "metadata": {"page": 3}}], "In Rome."),
        ([{"title": "Rome", "text": "It is old."}, ""], "Rome\nIt is old."),
        ({"text": "Good", "stars": 4}, '{"text": "Good", "stars": 4}'),
        ("{'open': None}", '{"open": null}'),
        ("[1] In Rome. [2] It is old.", "[1] In Rome. [2] It is old."),
        ("[]", ""),
    ],
)
def test_a_context_may_be_documents_or_a_record(context, text):
    assert row_from({"question": "Where?", "response": "Rome", "context": context}).context == text


def test_the_response_may_be_the_last_message():
    reply = {"role": "assistant", "content": " Rome"}
    row = row_from({"messages": [*ASKED, reply], "finish_reason": "length"})
    assert row == Row(" Rome", ASKED, "", was_cut=True)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"question": "Where?", "text": "Rome"}, "--column response=NAME"),
        ({"response": "Rome"}, "row 1: it needs a question"),
        ({"messages": ASKED}, "row 1: it needs a response"),
        ({"question": "Where?", "answer": "a", "output": "b"}, "both answer and output"),
        ({"question": "Where?", "response": {"a": "b"}}, "row 1: a list"),
        ({"question": "Where?", "response": "a", "correct": "maybe"}, "not true or false"),
        ({"messages": [*ASKED, {"role": "assistant", "content": "a"}], "response": "b"}, "reply"),
    ],
)
def test_a_bad_row_is_refused_with_its_place(row, cause, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(row))
    with pytest.raises(MetasenseError, match=f"rows.jsonl.*{cause}"):
        read_responses(path, {})


def test_a_column_that_may_be_the_context_is_not_passed_over_in_silence(tmp_path, caplog):
    (path := tmp_path / "rows.csv").write_text("question,response,source\nWhere?,Rome,In Rome.\n")
    assert read_responses(path, {})[0].row.context == ""
    assert "--column context=source" in caplog.text
    assert read_responses(path, {"context": "source"})[0].row.context == "In Rome."


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Name a file"),
        (["--response", "Rome"], "needs a --question or a --context"),
        (["rows.csv", "--context", "source"], "--column ROLE=NAME"),
        (["rows.csv", "--out", "rows.csv"], "would replace"),
        (["rows.csv", "--out", "trials.txt"], "must be a file that ends in"),
        (["rows.csv", "--head", "rows.csv"], "is not a whole head"),
        (["--response", "Rome", "--context-file", "none.txt"], "none.txt"),
    ],
)
def test_bad_flags_are_refused(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("context,response\nIn Rome.,Rome\n")
    assert main(["score", *arguments]) == 1
    assert cause in capsys.readouterr().err
