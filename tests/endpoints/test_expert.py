"""A chat endpoint as an expert."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from metasense.errors import MetasenseError
from metasense.experts import ExpertAnswer, ExpertItem, ExpertQuestion, check_expert
from metasense.experts.endpoint_backend import load, locate
from metasense.experts.endpoint_settings import EndpointExpertSettings
from metasense.experts.settings import ExpertSettings

from chat_server import completion, failure, key_of, prompt_of
from import_graph import ROOT

LABELS = ["good", "bad"] * 10
ITEMS = [ExpertItem(str(n), f"Film {n} was {label}!") for n, label in enumerate(LABELS)]


def settings_of(server, **keys):
    return EndpointExpertSettings(backend="endpoint", url=server.url, model="big", **keys)


def fitted(server, **keys):
    expert = load(settings_of(server, **keys))
    expert.fit([], [], ["good", "bad"])
    return expert


def critic(request):
    key = key_of("good" if "good!" in prompt_of(request) else "bad", request)
    return completion(f"{key}\nConfidence: 70%", probability=0.8)


@pytest.mark.parametrize(
    ("source", "confidence"), [("logprobs", 0.8), ("stated", 0.7), ("agreement", 1)]
)
def test_it_keeps_the_contract(server, source, confidence):
    server.respond = critic
    keys = {"confidence": source, "samples": 2}
    check_expert(lambda: load(settings_of(server, **keys)), ITEMS, LABELS)
    expected = [ExpertAnswer(label, pytest.approx(confidence)) for label in LABELS[:2]]
    assert fitted(server, **keys).answer(ITEMS[:2]) == expected


def test_what_is_missing_stays_missing_and_is_counted(server, caplog):
    replies = {"0": failure(400, code="content_filter"), "1": "Who knows?", "2": "Answer: A"}
    server.respond = lambda request: replies[prompt_of(request).split()[1]]
    answers = fitted(server, confidence="stated").answer(ITEMS[:3])
    assert answers == [ExpertAnswer(None, None)] * 2 + [ExpertAnswer("good", None)]
    assert "1 of 3 prompts were refused" in caplog.text


def test_a_question_brings_its_own_choices_or_none(server):
    server.respond = lambda request: completion("B", probability=0.5)
    questions = [ExpertQuestion("Metal?", ("wood", "iron")), ExpertQuestion("After A?")]
    expert = load(settings_of(server, system="Be brief.", prompt="Quiz: {}"))
    answers = expert.answer([ExpertItem("q", question) for question in questions])
    assert [answer.prediction for answer in answers] == ["iron", "B"]
    assert server.requests[0]["messages"][0] == {"role": "system", "content": "Be brief."}
    assert prompt_of(server.requests[0]).startswith("Quiz: ")


def test_costs_are_those_of_the_calls_even_from_the_cache(server):
    costs = fitted(server, input_price=2, output_price=10).cost(ITEMS[:4])
    assert (costs["dollars"], costs["tokens"]) == (pytest.approx(0.0003), 110)
    assert fitted(server).cost(ITEMS[:4]) == {"tokens": 110, "seconds": costs["seconds"]}
    assert len(server.requests) == 4


def test_it_stops_at_its_cap_and_where_log_probabilities_are_ignored(server):
    with pytest.raises(MetasenseError, match="reached max_dollars"):
        fitted(server, input_price=1e4, output_price=0, max_dollars=2).answer(ITEMS)
    assert len(server.requests) == 2
    server.respond = lambda request: "A"
    with pytest.raises(MetasenseError, match="ignores the request for log-probabilities"):
        fitted(server, prompt="Not in the cache: {}").answer(ITEMS)


def test_a_stored_expert_opens(server):
    expert = load(settings_of(server))
    expert.load(Path(__file__).with_name("stored") / "endpoint-expert-1")
    assert expert.answer(ITEMS[:1])[0].prediction == "cat"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"max_dollars": 1}, "needs input_price"),
        ({"input_price": 1}, "go together"),
        ({"request": {"n": 5}}, "cannot set n"),
        ({"confidence": "agreement", "request": {"temperature": 0}}, "always agree"),
        ({"head": "zero_shot"}, "goes with backend"),
    ],
)
def test_settings_that_cannot_work_are_refused(server, keys, cause):
    with pytest.raises(ValidationError, match=cause):
        settings_of(server, **keys)


def test_a_missing_key_is_found_before_any_call(server):
    with pytest.raises(MetasenseError, match="Set NO_SUCH_KEY"):
        locate(settings_of(server, key_variable="NO_SUCH_KEY"))


def test_the_settings_need_no_openai():
    script = "import sys, metasense.experts.endpoint_settings; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_the_manual_shows_a_valid_entry_and_has_every_key():
    manual = (ROOT / "docs/endpoints.md").read_text(encoding="utf-8")
    shown = YAML(typ="safe").load(re.search(r"```yml\n(.*?)```", manual, re.DOTALL)[1])
    assert EndpointExpertSettings(**shown["experts"]["mini"]).max_dollars == 2
    own_keys = EndpointExpertSettings.model_fields.keys() - ExpertSettings.model_fields.keys()
    assert [key for key in own_keys if f"`{key}`" not in manual] == []
