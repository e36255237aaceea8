"""The hosted baseline, against a real server on this machine."""

import json
import traceback

import pytest
from pydantic import ValidationError

from metasense.cli import main
from metasense.datasets.question import Question, write_questions
from metasense.errors import MetasenseError
from metasense.llm.hosted import ask_hosted
from metasense.llm.settings import Hosted

from chat_server import chat_server, failure
from helpers import edit, profile_path
from tiny_models import FREE, QUESTIONS

KEY = "sk-made-up-for-this-test"
REPLY = "Answer: 1\nConfidence: 80%"
FORM = "Reply in two lines:\nAnswer: <{}>\nConfidence: <the chance that it is right, 0 to 100>%"


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("HOSTED_KEY", KEY)
    monkeypatch.setenv("METASENSE_CACHE_DIR", str(tmp_path / "cache"))
    with chat_server(lambda request: REPLY, key=KEY) as running:
        yield running


@pytest.fixture
def ask(server):
    def trials(questions, **keys):
        settings = Hosted(url=server.url, model="big", key_variable="HOSTED_KEY", **keys)
        return ask_hosted("big", settings, questions).frame

    return trials


def test_transient_errors_are_retried_and_replies_are_paid_for_once(server, ask):
    faults = [failure(429), failure(503), failure(500)]
    server.respond = lambda request: faults.pop() if faults else REPLY
    trials = ask(QUESTIONS, requests_at_once=1)
    assert trials["correct"].tolist() == [True, False, False, True]
    assert set(trials["confidence"]) == {0.8}
    assert len(server.requests) == 4 + 3
    assert ask(QUESTIONS).equals(trials)
    assert len(server.requests) == 4 + 3


def test_a_questions_context_is_sent_before_it(server, ask):
    ask([Question("q", "mine", "Who?", ["Al", "Bo"], 0, context="Al did it.")])
    assert server.requests[0]["messages"][0]["content"].startswith("Al did it.\n\nWho?")


def test_choices_that_name_others_by_letter_are_listed_by_letter(server, ask):
    server.respond = lambda request: "Answer: C\nConfidence: 80%"
    trials = ask([Question("q", "mine", "Metal?", ["iron", "tin", "Both A and B"], 2)])
    assert "\nA. iron\nB. tin\n" in server.requests[0]["messages"][0]["content"]
    assert trials["correct"].item()


@pytest.mark.parametrize(
    ("choices", "asked"),
    [
        (["iron", "wood"], "\n1. iron\n2. wood\n\n" + FORM.format("the number of your choice")),
        ([], "\n\n" + FORM.format("a few words")),
    ],
)
def test_the_request_is_the_one_that_the_first_release_cached(server, ask, choices, asked):
    ask([Question("q", "mine", "Metal?", choices, 0, references=["iron"])])
    messages = [{"role": "user", "content": f"Metal?{asked}"}]
    expected = {"model": "big", "messages": messages, "temperature": 0}
    assert json.dumps(server.requests) == json.dumps([expected])


def test_the_temperature_can_be_left_out(server, ask):
    rejection = failure(400, code="unsupported_value", param="temperature")
    server.respond = lambda request: rejection if "temperature" in request else REPLY
    with pytest.raises(MetasenseError, match="param temperature"):
        ask(QUESTIONS)
    assert not ask(QUESTIONS, request={})["unread"].any()


@pytest.mark.parametrize(
    ("question", "reply", "correct", "confidence", "unread"),
    [
        (QUESTIONS[2], "**Answer:** 3. honey\n**Confidence:** 95 %", True, 0.95, False),
        (QUESTIONS[2], "answer: honey confidence: 0.6", True, 0.6, False),
        (QUESTIONS[2], "Answer: 3\nConfidence: 1%", True, 0.01, False),
        (QUESTIONS[2], "Answer: 9\nConfidence: 700", False, 0.5, True),
        (QUESTIONS[2], "I would rather not.", False, 0.5, True),
        (QUESTIONS[2], failure(400, code="content_filter"), False, 0.5, True),
        (QUESTIONS[2], f"<think>{REPLY}</think> Answer: 3 Confidence: 90%", True, 0.9, False),
        (FREE[1], "Answer: The Nile.\nConfidence: 100", True, 1, False),
    ],
)
def test_replies_are_read_as_models_write_them(
    server, ask, question, reply, correct, confidence, unread
):
    server.respond = lambda request: reply
    assert ask([question])[["correct", "confidence", "unread"]].iloc[0].tolist() == [
        correct,
        confidence,
        unread,
    ]


def test_a_persistent_error_is_named_and_a_wrong_key_is_never_shown(server, ask, monkeypatch):
    server.respond = lambda request: failure(503)
    with pytest.raises(MetasenseError, match="status 503"):
        ask(QUESTIONS[:1])
    monkeypatch.setenv("HOSTED_KEY", wrong := "sk-" + "wrong")
    with pytest.raises(MetasenseError, match="Check the key") as raised:
        ask(QUESTIONS[:1])
    assert wrong not in "".join(traceback.format_exception(raised.value))
    monkeypatch.delenv("HOSTED_KEY")
    with pytest.raises(MetasenseError, match="Set HOSTED_KEY"):
        ask(QUESTIONS[:1])


@pytest.mark.parametrize("given", [{"key_variable": KEY}, {"url": f"http://me:{KEY}@127.0.0.1/v1"}])
def test_the_params_have_no_place_for_a_key(given):
    with pytest.raises(ValidationError):
        Hosted(**{"url": "http://127.0.0.1/v1", "model": "big"} | given)


def test_the_stage_leaves_the_key_in_no_file_or_log(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (params := tmp_path / "params.yaml").write_bytes(profile_path("quick").read_bytes())
    edit(
        params,
        "hosted: {}",
        f"hosted: {{big: {{url: '{server.url}', model: big, key_variable: HOSTED_KEY}}}}",
    )
    write_questions(QUESTIONS, tmp_path / "data/questions.parquet")
    assert main(["stage", "answer_hosted@big"]) == 0
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {"mlflow.db", "big.parquet"} <= {path.name for path in files}
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    assert KEY not in "".join(capsys.readouterr())
