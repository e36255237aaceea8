"""SmolLM2 behind llama.cpp's server."""

import re
import shlex
import shutil

import openai
import pandas as pd
import pytest

from metasense.cli import main
from metasense.endpoints import collect
from metasense.errors import MetasenseError
from metasense.selection import Arbiter

from gateways import gateway
from import_graph import ROOT

pytestmark = pytest.mark.slow
GREEDY = {"temperature": 0, "max_tokens": 16}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server on the PATH; conda-forge's llama.cpp has it")
    from llama_server import llama_server

    with llama_server(tmp_path_factory.mktemp("llama")) as running:
        yield running


def probability_by_transformers(prompt, before, answer):
    import torch
    import transformers

    from metasense.hub import model_folder

    from llama_server import MODEL

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder := model_folder(MODEL))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    chat = [{"role": "user", "content": prompt}]
    opening = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    given, wanted = tokenizer.encode(opening + before), tokenizer.encode(answer)
    with torch.no_grad():
        logits = model(torch.tensor([given + wanted])).logits[0, len(given) - 1 : -1]
    return logits.softmax(-1)[range(len(wanted)), wanted].prod().item()


def test_the_confidence_is_the_models_own_probability_of_its_answer(url):
    question, instruction = "What is the capital of Turkey?", "Be brief."
    prompts = pd.DataFrame({"question": [question], "answer": "Ankara"})
    trials = collect(prompts, endpoint=url, model="smol", request=GREEDY, instruction=instruction)
    row = trials.iloc[0]
    assert (row["prediction"], row["correct"]) == ("Ankara", True)
    before = row["reply"].partition(" Ankara")[0]
    expected = probability_by_transformers(f"{question}\n\n{instruction}", before, " Ankara")
    assert 0.1 < expected < 0.9
    assert row["confidence"] == pytest.approx(expected, abs=0.02)


def test_one_token_is_enough_for_a_choice_and_too_long_a_prompt_is_refused(url):
    prompts = pd.DataFrame({"question": ["Which is a metal?", "word " * 2000], "answer": "iron"})
    asking = {"endpoint": url, "model": "smol", "choices": ["wood", "iron", "glass", "paper"]}
    one_token = {"temperature": 0, "max_tokens": 1, "grammar": "root ::= [A-D]"}
    trials = collect(prompts, request=one_token, **asking)
    assert trials["status"].tolist() == ["answered", "refused"]
    assert 0 < trials["confidence"][0] < 1
    with pytest.raises(MetasenseError, match=r"status 400.*response_format"):
        collect(prompts[:1], request={"response_format": {"type": "poem"}}, **asking)


def test_samples_differ_though_a_seed_is_set(url):
    prompts = pd.DataFrame({"question": ["Name any animal."], "answer": "cat"})
    request = {"seed": 1, "temperature": 2, "max_tokens": 8, "grammar": "root ::= [a-z]{4}"}
    trials = collect(prompts, endpoint=url, model="smol", confidence="agreement", request=request)
    assert 0.2 <= trials["confidence"][0] < 1


def test_the_manuals_example(url, capsys):
    manual = (ROOT / "docs/endpoints.md").read_text(encoding="utf-8")
    example = re.search(r"```console\n(.*?)```", manual, re.DOTALL)[1].replace("\\\n", "")
    command = re.match(r"\$ metasense (.*)", example)[1].replace("http://127.0.0.1:8080/v1", url)
    assert url in command
    shutil.copytree(ROOT / "examples", "examples")
    assert main(shlex.split(command)) == 0
    shown, printed = (
        [float(cell) for cell in re.search(r"^smollm2 +(.*)", text, re.MULTILINE)[1].split()[:3]]
        for text in (example, capsys.readouterr().out)
    )
    # Another processor rounds differently, which changes a close answer or two.
    assert printed == pytest.approx(shown, rel=0.08)


def test_the_gateway_streams_the_reply_and_the_confidence_that_collect_gets(url):
    question = "What is the capital of Turkey?"
    prompts = pd.DataFrame({"question": [question], "answer": "Ankara"})
    row = collect(prompts, endpoint=url, model="smol", request=GREEDY, instruction="").iloc[0]
    Arbiter(["smol"], policy="router", burn_in=0).save("arbiter.json")
    with gateway("--arbiter=arbiter.json", "--state=state", "--endpoint", url, "smol") as served:
        client = openai.OpenAI(base_url=f"{served.url}/v1", api_key="none")
        chat = {"model": "any", "messages": [{"role": "user", "content": question}], **GREEDY}
        chunks = list(client.chat.completions.create(stream=True, **chat))
        tool = {"type": "function", "function": {"name": "look_up", "parameters": {}}}
        assert client.chat.completions.create(tools=[tool], **chat).metasense["expert"] == "smol"
    assert len(chunks) > 4
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == row["reply"]
    assert chunks[-1].metasense["confidence"] == pytest.approx(row["confidence"], abs=0.01)
