"""The client, against a server with the faults of real ones."""

import hashlib
import json
import logging
import threading
import traceback
from pathlib import Path

import pytest

from metasense.endpoints import cache
from metasense.endpoints.client import ChatClient
from metasense.endpoints.reply import Reply, Token
from metasense.endpoints.settings import ClientSettings
from metasense.endpoints.spending import Prices, Spending, SpendingCapError
from metasense.endpoints.threads import in_threads
from metasense.errors import MetasenseError, is_transient

from chat_server import Response, chat_server, completion, failure, prompt_of

KEY = "sk-made-up-for-this-test"
STORED = Path(__file__).with_name("stored")
A_DOLLAR_A_CALL = Prices(0, 100_000)


def client_of(server, prices=None, spending=None, **settings):
    settings = ClientSettings(**{"url": server.url, "model": "big"} | settings)
    return ChatClient(settings, Path("replies"), prices, spending)


def chat(text="Hello"):
    return [{"role": "user", "content": text}]


def ask_all(client, texts, at_once=8):
    return in_threads(lambda text, stop: client.reply(chat(text), stop=stop), texts, at_once)


def in_turn(*responses):
    waiting = list(responses)
    return lambda request: waiting.pop(0)


def test_a_request_has_only_the_fields_that_were_set(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    client_of(server).reply(chat())
    client_of(server, request={"top_k": 3, "logprobs": None}).reply(chat(), {"logprobs": True})
    plain = {"model": "big", "messages": chat()}
    assert server.requests == [plain, plain | {"top_k": 3}]
    assert KEY not in str(server.headers[0])
    assert "Authorization" not in server.headers[0]


def test_transient_errors_are_retried_and_a_reply_is_paid_for_once(server, monkeypatch):
    monkeypatch.setattr("metasense.endpoints.client.FIRST_WAIT_SECONDS", 0)
    late_error = Response(200, {"error": {"code": 502}})
    broken = completion("Par", finish_reason="error")
    good = completion("été", probability=0.5)
    server.respond = in_turn(failure(429), failure(503), late_error, broken, good)
    first = client_of(server).reply(chat())
    assert (first.text, first.input_tokens, first.seconds > 0) == ("été", 100, True)
    assert client_of(server).reply(chat()) == first
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("response", "message", "n_requests", "transient"),
    [
        (failure(503), "status 503", 3, True),
        (failure(429, code="insufficient_quota"), "error.code insufficient_quota", 1, False),
        (failure(429, type="insufficient_quota"), "error.code insufficient_quota", 1, False),
        (failure(402, "Add credit."), "status 402: Add credit", 1, False),
        (
            failure(400, code="unsupported_value", param="temperature"),
            "error.code unsupported_value, error.param temperature",
            1,
            False,
        ),
        (failure(400, "`temperature` is deprecated."), "`temperature` is deprecated", 2, False),
        (failure(400, param="logprobs"), "set confidence to stated", 1, False),
        (failure(404), "Check url and model", 1, False),
        (Response(307, {}, (("Location", "/v2"),)), "status 307", 1, False),
        (Response(200, b"<html>"), "did not answer as OpenAI's chat API", 1, False),
        (Response(200, {"choices": []}), "did not answer as OpenAI's chat API", 1, False),
    ],
)
def test_an_error_that_would_hit_every_prompt_stops_and_names_its_cause(
    server, response, message, n_requests, transient
):
    server.respond = lambda request: response
    with pytest.raises(MetasenseError, match=message) as raised:
        client_of(server, retries=2).reply(chat())
    assert (len(server.requests), is_transient(raised.value)) == (n_requests, transient)
    assert not list(Path("replies").iterdir())


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, code="content_filter", param="prompt"),
        failure(400, code="context_length_exceeded", param="messages"),
        failure(400, "Content Exists Risk"),
        failure(403, "Flagged by moderation"),
        Response(413, b"<html>Too large</html>"),
    ],
)
def test_one_refused_prompt_does_not_stop_the_others(server, refusal):
    server.respond = lambda request: refusal if prompt_of(request) == "bad" else "Fine"
    replies = ask_all(client_of(server), ["good", "bad", "also good"])
    assert [reply.text for reply in replies] == ["Fine", "", "Fine"]
    assert f"status {refusal.status}" in replies[1].refusal


def test_the_first_error_stops_the_other_calls(server):
    server.respond = lambda request: failure(429, code="insufficient_quota")
    with pytest.raises(MetasenseError, match="insufficient_quota"):
        ask_all(client_of(server), [str(n) for n in range(100)], at_once=4)
    assert len(server.requests) <= 4


def test_a_server_that_hangs_times_out(server):
    released = threading.Event()
    server.respond = lambda request: str(released.wait())
    with pytest.raises(MetasenseError, match="timed out") as raised:
        client_of(server, timeout=0.05, retries=0).reply(chat())
    released.set()
    assert is_transient(raised.value)


@pytest.mark.parametrize("status", [400, 401, 500])
def test_a_key_that_the_server_echoes_is_never_shown(server, status, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", KEY)
    server.respond = lambda request: failure(status, f"Bad: {KEY}", code=KEY)
    with pytest.raises(MetasenseError, match=f"status {status}") as raised:
        client_of(server, key_variable="MY_KEY", retries=1).reply(chat())
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_proxy_variables_are_respected(server, monkeypatch):
    with chat_server(lambda request: "By proxy") as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        assert client_of(server).reply(chat()).text == "By proxy"
        with pytest.raises(MetasenseError, match="did not answer"):
            client_of(server, url=server.url.replace("http", "https"), retries=0).reply(chat())
        assert proxy.paths[-1] == f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert client_of(server).reply(chat("Again")).text == "A"


def test_samples_have_their_own_replies_and_seeds(server):
    server.respond = lambda request: str(request["seed"])
    seeded = client_of(server, request={"seed": 7})
    assert [seeded.reply(chat(), sample=n).text for n in range(3)] == ["7", "8", "9"]
    server.respond = in_turn("x", "y")
    plain = client_of(server)
    assert [plain.reply(chat(), sample=n).text for n in (0, 1, 0, 1)] == ["x", "y", "x", "y"]


def test_calls_overlap_up_to_the_limit_and_equal_prompts_are_sent_once(server):
    together = threading.Barrier(3, timeout=30)
    server.respond = lambda request: str(together.wait())
    replies = ask_all(client_of(server, requests_at_once=3), list("aaaabbbbcccc"), at_once=12)
    assert len(server.requests) == len({reply.text for reply in replies}) == 3


def test_a_reply_that_the_first_release_cached_is_found_and_a_damaged_one_is_replaced(server):
    client = client_of(server, request={"temperature": 0})
    body = json.dumps({"model": "big", "messages": chat("Été?"), "temperature": 0})
    digest = hashlib.sha256(f"{server.url}/chat/completions {body}".encode()).hexdigest()
    file = Path("replies", f"{digest}.json")
    file.write_bytes((STORED / "replies/format-1.json").read_bytes())
    assert client.reply(chat("Été?")) == Reply("Answer: 1\nConfidence: 80%")
    file.write_bytes(b'{"format": 2, "te')
    assert client.reply(chat("Été?")).text == "A"


def test_a_stored_reply_opens():
    tokens = (Token(b"\xc3", -0.5), Token(b"\xa9", -0.25))
    expected = Reply("é", tokens, input_tokens=9, output_tokens=2, seconds=0.5)
    assert cache.read_reply(STORED / "replies/format-2.json") == expected


@pytest.mark.parametrize("request_fields", [{}, {"max_tokens": 10}])
def test_many_calls_at_once_pass_the_cap_by_less_than_one_call(server, request_fields):
    spending = Spending(cap=10.5)
    client = client_of(
        server, A_DOLLAR_A_CALL, spending, requests_at_once=32, request=request_fields
    )
    with pytest.raises(SpendingCapError):
        ask_all(client, [str(n) for n in range(64)], at_once=32)
    assert spending.dollars == len(server.requests) == 11
    assert len(list(Path("replies").iterdir())) == 11


def test_with_a_limit_on_tokens_the_cap_holds_though_calls_get_dearer(server):
    def respond(request):
        return completion("A", usage=(1, 10 if len(server.requests) > 1 else 0))

    server.respond = respond
    spending = Spending(cap=2.5)
    client = client_of(
        server, A_DOLLAR_A_CALL, spending, requests_at_once=32, request={"max_tokens": 10}
    )
    client.reply(chat("A cheap one"))
    with pytest.raises(SpendingCapError):
        ask_all(client, [str(n) for n in range(64)], at_once=32)
    assert spending.dollars == 3


def test_a_cap_needs_prices_and_counts_of_tokens(server):
    with pytest.raises(MetasenseError, match="needs big's input_price"):
        client_of(server, None, Spending(cap=1))
    server.respond = lambda request: completion("A", usage=None)
    with pytest.raises(MetasenseError, match="did not say how many tokens"):
        ask_all(client_of(server, A_DOLLAR_A_CALL, Spending(cap=100)), list("abcdefgh"))
    assert len(server.requests) == 1
