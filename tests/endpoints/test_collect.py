"""`metasense collect`, from a user's file to trials that the other commands read."""

import inspect
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.cli.parser import build_parser
from metasense.endpoints import collect
from metasense.endpoints.named_endpoints import named_endpoints
from metasense.endpoints.settings import EndpointSettings
from metasense.errors import MetasenseError
from metasense.trials import read_trials

from chat_server import chat_server, completion, failure, key_of, prompt_of

KEY = "sk-made-up-for-this-test"
METAL = "question,A,B,answer\nWhich is a metal?,wood,iron,B\n"
SUMS = "prompt,answer\n" + "".join(f"What is {n} + 1?,{n + 1}\n" for n in range(10, 20))


def run(server, text, flags="", name="prompts.csv"):
    """The exit status. In `flags`, URL is the server's."""
    Path(name).write_text(text, encoding="utf-8")
    flags = flags if "--endpoint" in flags else f"--endpoint URL big {flags}"
    words = shlex.split(flags.replace("URL", server.url))
    return main(["collect", name, "--out", "trials.jsonl", *words])


def written():
    return pd.DataFrame(map(json.loads, Path("trials.jsonl").read_bytes().splitlines()))


def adder(request):
    return completion(str(int(prompt_of(request).split()[2]) + 1), probability=0.8)


def test_the_simplest_call(server, capsys):
    server.respond = lambda request: completion("B", probability=0.8)
    bare = server.url.removeprefix("http://").removesuffix("/v1")
    assert run(server, METAL, f"--endpoint {bare} --model big") == 0
    (row,) = written().to_dict("records")
    assert row == {
        **{"item": "1", "expert": "big", "confidence": pytest.approx(0.8), "correct": True},
        **{"prediction": "iron", "label": "iron", "status": "answered", "dollars": None},
        **{"cost": row["seconds"], "seconds": row["seconds"], "input": "Which is a metal?"},
        **{"input_tokens": 100, "output_tokens": 10, "reply": "B"},
    }
    assert prompt_of(server.requests[0]).startswith("Which is a metal?\nA. wood\nB. iron\n\nReply")
    assert "cost is in seconds" in capsys.readouterr().err


@pytest.fixture
def two_experts(server):
    """Collects 120 texts, of which each expert refuses one, and gives one no confidence."""
    labels = np.random.default_rng(0).choice(["spam", "ham"], 120)
    texts = pd.DataFrame({"text": [f"Mail {n}" for n in range(120)], "label": labels})

    def respond(request):
        number = int(prompt_of(request).split()[1])
        rng = np.random.default_rng([number, len(request["model"])])
        confidence = round(rng.uniform(0.5, 1), 2)
        wrong = "ham" if labels[number] == "spam" else "spam"
        key = key_of(labels[number] if rng.random() < confidence else wrong, request)
        odd = {7: failure(400, code="content_filter"), 9: key}
        return odd.get(
            number, completion(f"{key}\nConfidence: {confidence}", probability=confidence)
        )

    server.respond = respond
    small = {"url": server.url, "model": "small", "input_price": 1, "output_price": 1}
    big = {"url": server.url, "model": "big", "confidence": "stated"}
    prices = {"input_price": 10, "output_price": 10}
    return lambda out: collect(
        texts, endpoint=[small, big], choices=["spam", "ham"], out=out, **prices
    )


def test_every_format_holds_the_same_trials(two_experts):
    trials = two_experts("trials.parquet")
    expected = read_trials(trials)
    assert expected.describe()["experts"] == ["small", "big"]
    assert [(len(g.outcomes), len(g.correct)) for g in expected.groups()] == [(120, 118)] * 2
    assert expected.matrix().costs == pytest.approx({"small": 110e-6, "big": 1100e-6})
    assert expected.frame["input"].iloc[0] == "Mail 0"
    for out in ("trials.parquet", "trials.csv", "trials.jsonl"):
        two_experts(out)
        found = read_trials(out)
        assert len(found.warnings) == len(expected.warnings) == 1
        columns = ["confidence", "correct", "cost"]
        np.testing.assert_allclose(found.frame[columns], expected.frame[columns])


@pytest.mark.slow
def test_the_other_commands_read_the_trials_with_no_flags(two_experts, capsys):
    trials = two_experts(out := "trials.csv")
    for command in ("describe", "metad", "calibration", "replay", "report"):
        assert main([command, out]) == 0, command
    capsys.readouterr()
    assert main(["describe", out, "--json"]) == 0
    described = json.loads(capsys.readouterr().out)["by_expert"]
    accuracy = trials.groupby("expert")["correct"].mean().to_dict()
    assert {row["expert"]: row["accuracy"] for row in described} == pytest.approx(accuracy)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


ASKED = {"role": "user", "content": "Metal?"}


@pytest.mark.parametrize(
    ("text", "flags", "reply", "sent"),
    [
        ("Input;Expected\nMetal?;iron\n", "", "It is iron.", "Metal?"),
        ("q,gt\nMetal?,iron\n", "--column input=q --column answer=gt", "iron", "Metal?"),
        ("prompt,answer\nHalf of 84?,42\n", "", "42.0", "Half of 84?"),
        ("text,label\nMetal?,iron\n", "--choices wood,iron", "B", "Metal?\nA. wood\nB. iron"),
        (METAL, "--grade match", "Iron", "Which is a metal?"),
        ("prompt,answer\nMetal? (A) wood (B) iron,B\n", "", "B) iron", "Metal? (A) wood (B) iron"),
        ("prompt,answer\nMetal? A. tin B. oak,A\n", "", "Tin", "Metal? A. tin B. oak"),
        (
            "context,question,answer\nAn {axe},Metal?,iron\n",
            """--template '{context}: {} {"a": 1}'""",
            "iron",
            'An {axe}: Metal? {"a": 1}',
        ),
        (
            "thing,answer\naxe,iron\n",
            "--template 'Metal of an {thing}?'",
            "iron",
            "Metal of an axe?",
        ),
        (jsonl({"messages": [ASKED], "answer": ["tin", "iron"]}), "", "iron", "Metal?"),
        (
            jsonl({"input": [ASKED | {"role": "User", "weight": 0}], "ideal": "iron"}),
            "",
            "iron",
            "Metal?",
        ),
        (
            jsonl({"messages": [ASKED, {"role": "assistant", "content": "tin"}]}),
            "",
            "tin",
            "Metal?",
        ),
        (
            jsonl({"question": "Metal?", "options": {"A": "oak", "B": "tin"}, "answer": "B"}),
            "",
            "B",
            "Metal?\nA. oak\nB. tin",
        ),
    ],
)
def test_prompts_as_people_keep_them(server, text, flags, reply, sent):
    server.respond = lambda request: completion(reply, probability=0.8)
    assert run(server, text, f"{flags} --instruction ''") == 0
    assert server.requests[0]["messages"] == [{"role": "user", "content": sent}]
    assert written()["correct"].tolist() == [True]


def test_the_article_is_not_choice_a(server):
    server.respond = lambda request: completion("A hard one! B", probability=0.8)
    assert run(server, "prompt,answer\nFirst letter?,A\n") == 0
    assert written()[["status", "correct"]].to_numpy().tolist() == [["unreadable", False]]


def test_a_chat_in_parquet_keeps_its_turns_and_images(server):
    image = {"type": "image_url", "image_url": {"url": "data:,x"}}
    chat = [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": [image, {"type": "text", "text": "Metal?"}]},
    ]
    pd.DataFrame({"messages": [chat], "answer": "tin", "topic": "x"}).to_parquet("chats.parquet")
    asking = {"endpoint": server.url, "model": "big", "instruction": ""}
    assert collect("chats.parquet", keep="topic", **asking)["topic"].tolist() == ["x"]
    collect("chats.parquet", system="Be kind.", **asking)
    other = [{"role": "system", "content": "Be kind."}, chat[1]]
    assert [request["messages"] for request in server.requests] == [chat, other]


def test_the_users_function_grades_the_reply_without_its_reasoning(server, capsys):
    Path("mine.py").write_text("def check(answer, row):\n    return answer == row['wanted']\n")
    server.respond = lambda request: "<think>b</think>x = 1\ny = 2\nConfidence: 60%"
    text = 'prompt,wanted\nOne,"x = 1\ny = 2"\nTwo,b\n'
    assert run(server, text, "--grade mine.py:check --confidence stated") == 0
    assert written()[["correct", "confidence"]].to_numpy().tolist() == [[True, 0.6], [False, 0.6]]
    assert (
        run(server, text.replace("wanted", "x"), "--grade mine.py:check --confidence stated") == 1
    )
    assert "mine.py:check on row 2, line 2: KeyError" in capsys.readouterr().err
    asking = {"endpoint": server.url, "model": "big", "confidence": "stated"}
    assert collect("prompts.csv", grade=lambda *_: None, **asking)["correct"].isna().all()
    with pytest.raises(MetasenseError, match="gave 'no', and must give True"):
        collect("prompts.csv", grade=lambda *_: "no", **asking)
    assert len(server.requests) == 2


def test_agreement_needs_no_n_and_counts_all_samples(server):
    replies = ["B", "A", "iron", "B"]
    server.respond = lambda request: replies.pop()
    flags = "--confidence agreement --samples 4 --input-price 1e4 --output-price 0"
    assert run(server, METAL, flags) == 0
    found = written().iloc[0][["prediction", "confidence", "input_tokens", "cost"]]
    assert found.tolist() == ["iron", 0.75, 400, 4]


def test_samples_that_never_differ_are_reported(server, capsys):
    text = "prompt,answer\n" + "".join(f"Number {n}?,x\n" for n in range(20))
    assert run(server, text, "--confidence agreement --samples 2") == 0
    assert "every confidence is 1" in capsys.readouterr().err


def test_a_capped_run_keeps_whole_items_and_the_next_goes_on(server, capsys):
    server.respond = adder
    flags = "--endpoint URL --model a --model b --input-price 1e4 --output-price 0"
    assert run(server, SUMS, f"{flags} --max-dollars 11") == 1
    assert "having spent $11" in capsys.readouterr().err
    assert len(server.requests) == 11
    assert set(written().groupby("item").size()) == {2}
    assert run(server, SUMS, f"{flags} --max-dollars 11") == 0
    assert run(server, SUMS, f"{flags} --max-dollars 0") == 0
    assert len(server.requests) == written()["correct"].sum() == written()["cost"].sum() == 20


def test_a_run_that_fails_leaves_the_old_trials_and_resumes(server):
    Path("trials.jsonl").write_text("old")
    empty = failure(429, code="insufficient_quota")
    server.respond = lambda request: empty if len(server.requests) > 4 else adder(request)
    assert run(server, SUMS, "--requests-at-once 1") == 1
    assert Path("trials.jsonl").read_text() == "old"
    server.respond = adder
    assert run(server, SUMS) == 0
    assert len(server.requests) == 10 + 1


def test_each_endpoint_gets_its_own_key_and_fields_and_no_file_has_the_key(
    server, monkeypatch, capsys
):
    monkeypatch.setenv("MY_KEY", KEY)
    with chat_server(lambda request: f"Your key is {KEY}", key=KEY) as paid:
        flags = (
            "--request max_tokens=5 --request temperature=0 --endpoint URL big "
            f"--endpoint {paid.url} big name=paid key_variable=MY_KEY confidence=stated "
            "request.temperature=null request.reasoning_effort=low"
        )
        assert run(server, METAL, flags) == 0
        both = f"--endpoint URL a --endpoint {paid.url} b --key-variable MY_KEY"
        assert run(server, METAL, both) == 1
    assert server.requests[0].keys() >= {"max_tokens", "temperature", "logprobs"}
    assert paid.requests[0].keys() == {"model", "messages", "max_tokens", "reasoning_effort"}
    assert [headers["Authorization"] for headers in server.headers] == [None]
    files = [path.read_text() for path in Path().rglob("*") if path.is_file()]
    assert KEY not in "".join([*files, *capsys.readouterr()])


def test_a_reply_is_no_formula_in_a_spreadsheet(server):
    server.respond = lambda request: "=1+1\rx"
    prompts = pd.DataFrame({"prompt": ["@me"], "answer": [-5]})
    collect(prompts, endpoint=server.url, model="big", out="trials.csv")
    row = pd.read_csv("trials.csv", dtype=str).iloc[0]
    assert row[["reply", "input", "label"]].tolist() == ["'=1+1\rx", "'@me", "-5"]


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("", "", "is empty"),
        ("a,b\n1,2\n", "", "--column input=NAME"),
        ("prompt\nHello\n", "", "--grade FILE.py:NAME"),
        ("question,input,answer\na,b,c\n", "", "has both question and input"),
        ("id,prompt,answer\n1,a,b\n1,c,d\n", "", "row 3 repeats the id '1'"),
        (METAL.replace(",B\n", ",C\n"), "", "row 2: the answer 'C' is neither"),
        (jsonl({"messages": [{"content": "x"}], "answer": "a"}), "", "needs a role"),
        (SUMS, "--template '{} {answer}'", "give away the answer"),
        (SUMS, "--template '{nope}'", "no column nope"),
        (SUMS, "--template Hello", "needs {} where the prompt goes"),
        (SUMS, "--grade choice", "Row 2 has no choices"),
        (SUMS, "--grade judge", "must be choice, match or"),
        (SUMS, "--keep nope", "no column nope"),
        (SUMS, "--out prompts.csv", "would replace"),
        (SUMS, "--out trials.txt", "must be a file that ends in"),
        (SUMS, "--max-dollars 1", "needs big's input_price"),
        (SUMS, "--max-dollars nan", "must be a number from 0"),
        (SUMS, "--limit 0", "must be 1 or more"),
        (SUMS, "--request stream=true", "cannot set stream"),
        (SUMS, "--key-variable NO_SUCH_KEY", "Set NO_SUCH_KEY"),
        (SUMS, f"--key-variable {KEY}", "name of an environment variable"),
        (SUMS, f"--endpoint URL?key={KEY} big", "without a user, a password or a query"),
        (SUMS, f"--endpoint URL big api_key={KEY}", "has no key api_key"),
        (SUMS, "--endpoint URL", "--model NAME"),
        (SUMS, "--endpoint URL a b", "Repeat --endpoint"),
        (SUMS, "--endpoint URL a --endpoint URL a", "Two endpoints are named a"),
    ],
)
def test_a_mistake_is_named_before_any_call(server, text, flags, cause, capsys):
    assert run(server, text, flags) == 1
    message = capsys.readouterr().err
    assert cause in message
    assert KEY not in message
    assert not server.requests


@pytest.mark.parametrize(
    ("given", "url", "key_variable"),
    [
        ("localhost:8000", "http://localhost:8000/v1", None),
        ("https://host.example/ai/v2/chat/completions/", "https://host.example/ai/v2", None),
        ("api.openai.com", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ],
)
def test_urls_as_people_give_them(given, url, key_variable):
    settings = named_endpoints(given, "big", {})["big"]
    assert (settings.url, settings.key_variable) == (url, key_variable)


def test_each_flag_is_a_keyword(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["collect", "--help"])
    words = capsys.readouterr().out.split()
    flags = {word[2:].replace("-", "_") for word in words if word.startswith("--")}
    keywords = {*inspect.signature(collect).parameters, *EndpointSettings.model_fields}
    assert flags - keywords == {"help", "column"}
    assert "columns" in keywords
