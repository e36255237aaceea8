"""`/v1/chat/completions`, through OpenAI's own client."""

import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import openai
import pandas as pd
import pytest

from metasense.cli import main
from metasense.endpoints import collect
from metasense.gateway import daily_cap, state
from metasense.gateway.export import read_journal
from metasense.selection import Arbiter

from chat_server import Response, chat_server, completion, failure, prompt_of, stream
from gateways import gateway

KEY = "sk-a-key-that-must-stay-secret"
COSTS = {"cheap": 1, "dear": 10}
ROUTER = {"policy": "router", "costs": COSTS, "budget": 1.0, "burn_in": 0}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]


def by_model(**replies):
    return lambda request: replies[request["model"]]


@contextmanager
def chats(respond, *flags, key=None, **settings):
    """A client, with the `gateway` that it calls and the `upstream` behind that."""
    if not Path("arbiter.json").exists():
        Arbiter(list(COSTS), **settings).save("arbiter.json")
    with chat_server(respond, key) as upstream:
        endpoints = ("--endpoint", upstream.url, "--model", "cheap", "--model", "dear")
        with (
            gateway("--arbiter", "arbiter.json", "--state", "state", *endpoints, *flags) as served,
            openai.OpenAI(base_url=f"{served.url}/v1", api_key="callers", max_retries=0) as client,
        ):
            client.gateway, client.upstream = served, upstream
            yield client


def ask(client, text="Capital of France?", **fields):
    messages = [{"role": "user", "content": text}]
    return client.chat.completions.create(model="any", messages=messages, **fields)


def test_the_reply_carries_the_decision_and_feedback_changes_the_choice():
    respond = by_model(
        cheap=completion("Lyon", probability=0.9), dear=completion("Paris", probability=0.6)
    )
    with chats(respond) as client:
        raw = client.chat.completions.with_raw_response.create(
            model="any", messages=[{"role": "user", "content": "Capital?"}], temperature=0.3
        )
        reply = raw.parse()
        assert reply.id == reply.metasense["item"] == raw.headers["x-metasense-item"]
        assert float(raw.headers["x-metasense-p-correct"]) == reply.metasense["p_correct"]
        assert (reply.metasense["expert"], reply.metasense["abstained"]) == ("cheap", False)
        assert (reply.choices[0].message.content, reply.choices[0].logprobs) == ("Lyon", None)
        assert client.upstream.requests[0]["temperature"] == 0.3
        assert prompt_of(client.upstream.requests[0]) == "Capital?"
        assert client.upstream.headers[0]["Authorization"] is None
        for _ in range(15):
            client.gateway.post("/feedback", item=reply.id, label="paris")
            reply = ask(client, logprobs=True)
        assert reply.choices[0].logprobs.content[0].token == "Paris"
        assert [model.id for model in client.models.list()] == ["metasense"]


@pytest.mark.parametrize("source", ["logprobs", "stated", "agreement"])
def test_answers_confidences_and_grades_are_those_of_collect(source):
    question = "Which is a metal?\nA. wood\nB. iron"

    def respond(request):
        letter = "B" if request["model"] == "dear" and request["seed"] != 0 else "A"
        stated = "\nConfidence: 70%" if "Confidence" in prompt_of(request) else ""
        return completion(f"{letter}. That is all.{stated}", probability=0.8)

    told = {"instruction": "Add a line `Confidence:`." if source == "stated" else ""}
    flags = ("--confidence", source, "--request", "seed=0", "--instruction", told["instruction"])
    with chats(respond, *flags) as client:
        reply = ask(client, question)
        client.gateway.post("/feedback", item=reply.id, label="B")
        collected = collect(
            pd.DataFrame({"question": [question], "answer": ["B"]}),
            endpoint=client.upstream.url,
            model=list(COSTS),
            confidence=source,
            request={"seed": 0},
            cache="cache",
            **told,
        )
    columns = ["expert", "prediction", "confidence", "correct"]
    journal = read_journal("state").frame.sort_values("expert")
    assert journal[columns].to_numpy().tolist() == collected[columns].to_numpy().tolist()
    letter = {"wood": "A", "iron": "B"}[journal.query("selected")["prediction"].item()]
    assert reply.choices[0].message.content == f"{letter}. That is all."


def test_a_label_grades_json_and_earlier_choices_or_is_refused():
    listing = {"role": "system", "content": "Desks:\nA. north desk\nB. west desk"}
    with chats(None) as client:

        def feedback(text, label, *earlier, expect=200):
            client.upstream.respond = lambda _: text
            messages = [*earlier, {"role": "user", "content": "Which one?"}]
            reply = client.chat.completions.create(model="any", messages=messages)
            return client.gateway.post("/feedback", item=reply.id, label=label, expect=expect)

        feedback('{"desk": "A"}', "A", listing)
        feedback('```json\n{"desk": "A"}\n```', "B", listing)
        feedback("B", "West desk", listing)
        feedback('{"n": 12}', 12)
        assert "neither the letter" in str(feedback("B", 2, listing, expect=422))
        for text, label in [('{"desk": "north", "not": "west"}', "west"), ("A, I think", "A")]:
            assert "Give correct" in str(feedback(text, label, expect=422))
    rows = read_journal("state").frame.query("selected").dropna(subset="correct")
    assert list(rows["correct"]) == [1, 0, 1, 1]
    assert list(rows["given_label"]) == ["A", "B", "West desk", "12"]


def test_an_outage_leaves_no_debt_and_the_monitor_tells_of_it(capsys):
    def kinds_of_events():
        capsys.readouterr()
        assert main(["monitor", "--journal", "state", "--json"]) == 0
        return sorted(event["kind"] for event in json.loads(capsys.readouterr().out)["events"])

    cascade = {"policy": "cascade", "costs": COSTS, "budget": 5.0, "burn_in": 0}
    with chats(lambda _: failure(503), **cascade) as client:
        for _ in range(12):
            with pytest.raises(openai.InternalServerError):
                ask(client)
        assert main(["journal", "state", "--save", "later.json"]) == 0
        assert Path("later.json").read_text() == Path("arbiter.json").read_text()
        assert kinds_of_events() == [*["expert.calls-failed"] * 2, "gateway.requests-failed"]
        client.upstream.respond = by_model(cheap=failure(503), dear="Paris")
        assert ask(client).metasense["cost"] == COSTS["dear"]
        assert kinds_of_events() == []


def test_samples_that_must_agree_give_no_confidence():
    with chats(lambda _: "Paris", "--confidence", "agreement") as client:
        assert ask(client, temperature=0).metasense["confidence"] is None
        assert len(client.upstream.requests) == 2


def test_a_tool_call_makes_the_round_trip_whole_and_streamed():
    call = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}

    def respond(request):
        if request["messages"][-1]["role"] == "tool":
            return completion("Sunny", probability=0.9)
        assert request["tools"] == TOOLS
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
        return Response(200, {"choices": [{"message": message, "finish_reason": "tool_calls"}]})

    messages = [{"role": "user", "content": [{"type": "text", "text": "Weather?"}]}]
    with chats(respond) as client:
        whole = client.chat.completions.create(model="any", messages=messages, tools=TOOLS)
        with client.chat.completions.stream(model="any", messages=messages, tools=TOOLS) as events:
            streamed = events.get_final_completion()
        assert streamed.metasense["item"] == streamed.id
        for choice in (whole.choices[0], streamed.choices[0]):
            assert choice.message.tool_calls[0].function.name == "weather"
            assert choice.finish_reason == "tool_calls"
        assert "Give correct" in client.gateway.error("/feedback", 422, item=whole.id, label="x")
        messages += [
            whole.choices[0].message,
            {"role": "tool", "tool_call_id": "c1", "content": "sun"},
        ]
        last = client.chat.completions.create(model="any", messages=messages, tools=TOOLS)
    assert last.choices[0].message.content == "Sunny"


def test_a_routed_reply_streams_while_it_is_written():
    first_word_arrived = threading.Event()

    def words():
        yield "Par", 0.5
        assert first_word_arrived.wait(30)
        yield "is", 0.8

    with chats(lambda _: stream(words()), **ROUTER) as client:
        chunks = []
        for chunk in ask(client, stream=True, stream_options={"include_usage": True}):
            chunks.append(chunk)
            first_word_arrived.set()
        assert client.gateway.status()["decisions"] == 1
    assert [chunk.choices[0].delta.content for chunk in chunks[:2]] == ["Par", "is"]
    assert {chunk.id for chunk in chunks} == {chunks[-1].metasense["item"]}
    assert math.isclose(chunks[-1].metasense["confidence"], 0.4)
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.prompt_tokens) == ("stop", 100)


def test_a_stream_that_breaks_off_is_an_error_and_not_two_replies():
    with chats(lambda _: stream([("Par", 0.5)], finish_reason=None), **ROUTER) as client:
        with pytest.raises(openai.APIError, match="ended in the middle"):
            list(ask(client, stream=True))
        assert len(client.upstream.requests) == 1


@pytest.mark.parametrize("fault", ["500", "html", "timeout"])
@pytest.mark.parametrize("streams", [False, True])
def test_another_endpoint_stands_in_for_one_that_fails(fault, streams):
    over = threading.Event()

    def respond(request):
        if request["model"] == "dear":
            return completion("Paris", probability=0.9)
        if fault == "timeout":
            over.wait(30)
        return failure(500) if fault == "500" else Response(200, b"<html>")

    Arbiter(list(COSTS), **ROUTER).save("arbiter.json")
    with chat_server(respond) as upstream:
        limit = f"timeout={0.2 if fault == 'timeout' else 60}"
        flags = ["--endpoint", upstream.url, "cheap", limit, "--endpoint", upstream.url, "dear"]
        with gateway("--arbiter", "arbiter.json", "--state", "state", *flags) as served:
            client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="none")
            reply = list(ask(client, stream=True))[-1] if streams else ask(client)
            assert 'failures_total{expert="cheap"} 1' in served.request("GET", "/metrics")[1]
        over.set()
    assert (reply.metasense["expert"], reply.metasense["failed"]) == ("dear", ["cheap"])


def test_a_transient_error_is_tried_again_on_request():
    replies = iter([failure(429), completion("Paris", probability=0.9)])
    with chats(lambda _: next(replies), "--retries", 1, **ROUTER) as client:
        assert ask(client).metasense["asked"] == ["cheap"]


def test_one_callers_bad_request_takes_no_expert_from_the_next():
    def respond(request):
        too_long = failure(400, "Too long.", code="context_length_exceeded")
        return too_long if prompt_of(request) == "long" else completion("Paris", probability=0.9)

    with chats(respond) as client:
        with pytest.raises(openai.BadRequestError) as raised:
            ask(client, "long")
        assert raised.value.code == "context_length_exceeded"
        assert ask(client).metasense["asked"] == ["cheap", "dear"]
        with pytest.raises(openai.BadRequestError, match="n must be 1"):
            ask(client, n=2)
        assert "messages must be" in client.gateway.error(
            "/v1/chat/completions", 400, messages="hi"
        )
        assert client.gateway.status()["decisions"] == 1


def test_a_reply_without_an_answer_is_passed_on_with_no_chance_claimed():
    with chats(lambda _: completion("Well, it is", finish_reason="length")) as client:
        reply = ask(client)
        client.gateway.post("/feedback", item=reply.id, label="Paris")
    assert reply.choices[0].finish_reason == "length"
    assert (reply.metasense["p_correct"], reply.metasense["abstained"]) == (None, True)
    assert list(read_journal("state").frame["correct"]) == [0, 0]


def test_a_doubtful_reply_can_be_withheld_and_an_item_named():
    flags = ("--withhold", "Ask a person.")
    with chats(lambda _: completion("Paris", probability=0.2), *flags, abstain_below=0.9) as client:
        named = {"X-Metasense-Item": "ticket%0D%0A1"}
        reply = ask(client, extra_headers=named)
        with pytest.raises(openai.ConflictError):
            ask(client, extra_headers=named)
        assert len(client.upstream.requests) == 2
    assert (reply.id, reply.choices[0].message.content) == ("ticket\r\n1", "Ask a person.")


def test_the_daily_cap_holds_for_callers_at_once_and_over_a_restart(monkeypatch, capsys):
    # A call has 110 tokens, and so costs $0.11.
    flags = ("--input-price", 1000, "--output-price", 1000, "--daily-dollars", 1, "--cost=dollars")
    day = ["2030-01-01T12:00:00"]
    for module in (state, daily_cap):
        monkeypatch.setattr(module, "now", lambda: day[0])

    def status_of(client):
        body = {"messages": [{"role": "user", "content": "Hi"}]}
        return client.gateway.request("POST", "/v1/chat/completions", body)[0]

    with chats(lambda _: "Paris", *flags) as client, ThreadPoolExecutor(16) as callers:
        assert set(callers.map(status_of, [client] * 16)) == {200, 429}
        assert len(client.upstream.requests) == 10
    with chats(lambda _: "Paris", *flags) as client:
        with pytest.raises(openai.RateLimitError, match=r"cap of \$1 is spent"):
            ask(client)
        assert not client.upstream.requests
        day[0] = "2030-01-02T00:00:01"
        decision = ask(client).metasense
    assert main(["monitor", "--journal", "state"]) == 0
    assert capsys.readouterr().out.count("gateway.cap-reached") == 1
    assert decision["dollars"] == decision["cost"] == pytest.approx(0.22)


def test_a_free_endpoint_goes_on_at_the_cap():
    Arbiter(list(COSTS)).save("arbiter.json")
    with chat_server() as upstream:
        flags = ["--input-price=0", "--output-price=0", "--daily-dollars=0"]
        flags += ["--endpoint", upstream.url, "cheap", "--endpoint", upstream.url, "dear"]
        with gateway("--arbiter=arbiter.json", "--state=state", *flags, "input_price=1") as served:
            reply = served.post(
                "/v1/chat/completions", messages=[{"role": "user", "content": "Hi"}]
            )
    assert (reply["metasense"]["asked"], reply["metasense"]["failed"]) == (["cheap"], [])


def test_neither_keys_nor_prompts_are_kept_or_shown(monkeypatch, capfd):
    monkeypatch.setenv("UPSTREAM_KEY", KEY)
    prompt, shown = "My secret is this. " * 20, []
    with chats(None, "--key-variable", "UPSTREAM_KEY", key=KEY, **ROUTER) as client:
        for respond in (
            lambda _: f"It is {KEY}",
            prompt_of,
            lambda request: failure(500, f"Bad {KEY} {prompt_of(request)}"),
        ):
            client.upstream.respond = respond
            body = {"messages": [{"role": "user", "content": prompt}]}
            shown.append(client.gateway.request("POST", "/v1/chat/completions", body))
        client.upstream.key = "another"
        shown.append(client.gateway.request("POST", "/v1/chat/completions", body))
    assert [status for status, _ in shown] == [200, 200, 502, 502]
    kept = "".join(file.read_bytes().decode("latin-1") for file in Path("state").iterdir())
    logged = "".join(capfd.readouterr())
    assert "Bad [key]" in shown[2][1]
    assert "status 500" in logged
    assert KEY not in json.dumps(shown) + kept + logged
    assert "My secret" not in kept + logged
