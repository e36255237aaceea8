import json
from types import SimpleNamespace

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
        Row("NA", ASKED, "", lacks_context=True),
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
        ([SimpleNamespace(page_content="In Rome.")], "In Rome."),
    ],
)
def test_a_context_may_be_documents_or_a_record(context, text):
    assert row_from({"question": "Where?", "response": "Rome", "context": context}).context == text


COMPLETION = {
    "object": "chat.completion",
    "choices": [{"finish_reason": "length", "message": {"role": "assistant", "content": "Rome"}}],
}
PLAIN = {"question": "Where?", "response": "Rome"}
PASSAGES = ["In Rome.", "It is old."]


@pytest.mark.parametrize(
    ("row", "named"),
    [
        (PLAIN | {"context": None, "retrieval_context": PASSAGES}, {}),
        (PLAIN | {"context": PASSAGES, "retrieval_context": PASSAGES}, {}),
        (PLAIN | {"context_10": PASSAGES[1], "context_2": PASSAGES[0], "context_3": None}, {}),
        (PLAIN | {"source_documents": [{"page_content": text} for text in PASSAGES]}, {}),
        (PLAIN | {"trace": [{"found": PASSAGES}]}, {"context": "trace.0.found"}),
        ({"inputs": {"query": "Where?"}, "outputs": PLAIN | {"context": PASSAGES}}, {}),
        ({"input": {"question": "Where?"}, "output": {"answer": "Rome", "contexts": PASSAGES}}, {}),
        ({"request": {"messages": ASKED}, "completion": COMPLETION, "context": PASSAGES}, {}),
        ({"messages": [*ASKED, *({"role": "tool", "content": p} for p in PASSAGES)]} | PLAIN, {}),
    ],
)
def test_the_logs_of_rag_tools_give_the_plain_row(row, named, tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(2 * (json.dumps(row) + "\n"))
    found = read_responses(path, named)[0].row
    assert (found.response, found.question) == ("Rome", "Where?")
    assert found.context == "In Rome.\n\nIt is old."
    assert found.was_cut is (True if "completion" in row else None)


@pytest.mark.parametrize("write", [json.dumps, str])
@pytest.mark.parametrize(
    ("column", "named"),
    [("outputs", {}), ("run", {"response": "run.answer", "context": "run.documents.0"})],
)
def test_a_csv_holds_nested_fields_as_text(write, column, named, tmp_path):
    cells = {"inputs": {"query": "Where?"}, column: {"answer": "Rome", "documents": ["In Rome."]}}
    pd.DataFrame([cells]).map(write).to_csv(path := tmp_path / "runs.csv", index=False)
    found = read_responses(path, named)[0].row
    assert (found.response, found.question, found.context) == ("Rome", "Where?", "In Rome.")


def test_an_object_with_no_text_is_no_passage():
    with pytest.raises(ValueError, match="a passage has the type object"):
        row_from(PLAIN | {"context": [object()]})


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
        ({"question": "Where?", "response": {"a": "b"}}, "row 1: the response is an object with a"),
        ({"question": "Where?", "answer": "a", "prediction": "b"}, "both answer and prediction"),
        ({"response": "a", "context": "geo", "retrieval_context": ["b"]}, "--column context="),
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
