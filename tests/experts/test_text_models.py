"""The back ends on texts, rows and questions, against plain calls of transformers."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from test_stored import STORED, save_base_model

from metasense.errors import MetasenseError
from metasense.experts import ExpertItem, ExpertQuestion

from expert_runs import expert_of
from tiny_experts import TEXTS, TOPICS, save_causal_model, save_nli_model, save_text_model
from tiny_models import byte_tokenizer

SAMPLES = Path(__file__).with_name("stored")
SOME_TEXTS = ["a long brick wall", "tin", "hot soup"]


def items(*contents):
    return [ExpertItem(f"item-{place}", content) for place, content in enumerate(contents)]


def fitted(settings, classes=TOPICS, /, **changes):
    expert = expert_of(**settings | changes)
    expert.fit([], [], classes)
    return expert


def probabilities(expert, *contents):
    return np.array([answer.probabilities for answer in expert.answer(items(*contents))])


@torch.no_grad()
def output_of(model, *text):
    return model(**byte_tokenizer()(*text, return_tensors="pt"))


@pytest.mark.parametrize("model_type", ["bert", "roberta", "gpt2"])
def test_a_classifier_answers_by_its_class_names(tmp_path, model_type):
    settings, model = save_text_model(tmp_path, model_type)
    expected = torch.cat([output_of(model, text).logits for text in SOME_TEXTS]).softmax(1)
    found = probabilities(fitted(settings, head="classifier"), *SOME_TEXTS)
    np.testing.assert_allclose(found, expected.flip(1), atol=1e-5)


def test_logits_that_happen_to_sum_to_one_are_still_logits(tmp_path):
    settings, model = save_text_model(tmp_path, labels=["LABEL_0", "LABEL_1"])
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor([0.1, 0.9])
    model.save_pretrained(tmp_path)
    expert = fitted(settings, ["yes", "no"], head="classifier", classes=["no", "yes"])
    assert probabilities(expert, "tin")[0] == pytest.approx([0.69, 0.31], abs=1e-3)


def test_a_probe_reads_the_mean_over_a_texts_own_tokens(tmp_path):
    settings, model = save_text_model(tmp_path)
    expected = [output_of(model.bert, text).last_hidden_state[0].mean(0) for text in SOME_TEXTS]
    found = expert_of(**settings).features(items(*SOME_TEXTS))
    np.testing.assert_allclose(found, torch.stack(expected), atol=1e-5)


def test_of_an_encoder_and_a_decoder_a_probe_reads_the_encoder(tmp_path):
    settings, model = save_text_model(tmp_path, "t5", labels=None, d_ff=32, d_kv=8)
    expected = [output_of(model.encoder, text).last_hidden_state[0].mean(0) for text in SOME_TEXTS]
    found = expert_of(**settings).features(items(*SOME_TEXTS))
    np.testing.assert_allclose(found, torch.stack(expected), atol=1e-5)


def test_zero_shot_is_a_softmax_over_the_entailment_of_each_prompt(tmp_path):
    settings, model = save_nli_model(tmp_path)
    prompts = ["On pets.", "On hot food.", "On tools."]
    logits = [[output_of(model, text, p).logits[0, 1] for p in prompts] for text in SOME_TEXTS]
    found = probabilities(fitted(settings, prompt="On {}.", batch_size=2), *SOME_TEXTS)
    np.testing.assert_allclose(found, torch.tensor(logits).softmax(1), atol=1e-5)


@pytest.mark.parametrize("head", ["classifier", "zero_shot"])
def test_texts_too_long_lose_their_end_and_are_counted(tmp_path, caplog, head):
    labels = ["entailment", *TOPICS]
    expert = fitted(save_text_model(tmp_path, "roberta", labels)[0], head=head)
    found = probabilities(expert, "ab" * 40, "ab" * 40 + "c", "", "<end>")
    np.testing.assert_allclose(found[0], found[1], atol=1e-6)
    assert "2 of the first 4 texts lost their end" in caplog.text
    probabilities(expert, "ab" * 40)
    assert len(caplog.records) == 1
    probabilities(expert, "ab" * 40)
    assert "4 of the first 6 texts" in caplog.text


def test_a_texts_cost_is_its_arithmetic_whatever_its_batch(tmp_path):
    expert = expert_of(**save_text_model(tmp_path)[0])
    short, long, both = (
        expert.cost(items(*t))["gflops"] for t in (["a"], ["a" * 9], ["a", "a" * 9])
    )
    # Two layers of attention and a feed-forward part, and the pooler.
    multiply_adds = 2 * (4 * 32 * 32 + 2 * 32 + 2 * 32 * 64) + 32 * 32
    assert short == pytest.approx(2 * multiply_adds / 1e9)
    assert both == pytest.approx((short + long) / 2)


def test_a_text_model_refuses_a_row(tmp_path):
    with pytest.raises(MetasenseError, match="reads texts, and item-0 is a dict"):
        expert_of(**save_text_model(tmp_path)[0]).features(items({"a": 1}))


@pytest.fixture(scope="module")
def causal(tmp_path_factory):
    settings = save_causal_model(tmp_path_factory.mktemp("causal"))
    return settings, transformers.AutoModelForCausalLM.from_pretrained(settings["model"])


def log_likelihood(model, question, choice):
    prompt = f"Question: {question}\nAnswer:"
    text = f"{prompt} {choice}"
    tokens = torch.tensor(byte_tokenizer()(text).input_ids)
    log_probs = output_of(model, text).logits[0, :-1].log_softmax(1)
    return log_probs.gather(1, tokens[1:, None])[len(prompt) - 1 :].sum()


def test_a_language_model_gives_each_class_the_softmax_of_its_likelihood(causal):
    settings, model = causal
    expert = fitted(settings, ["a_b", "c d"], prompt="{}?")
    found = probabilities(expert, "tin", {"size": 3, "colour": None})
    logits = [[log_likelihood(model, q, c) for c in ("a b", "c d")] for q in ("tin?", "size: 3?")]
    np.testing.assert_allclose(np.log(found), torch.tensor(logits).log_softmax(1), atol=1e-3)


def test_questions_of_both_forms_share_a_batch(causal):
    settings, model = causal
    expert = fitted(settings, [])
    asked = items(
        ExpertQuestion("Why?"),
        ExpertQuestion("Ice?", ("ab ", "cd", "ab ")),
        ExpertQuestion("Who wrote it?"),
        ExpertQuestion("A long one?", ("x", "y", "z")),
    )
    together = expert.answer(asked)
    for item, answer in zip(asked, together, strict=True):
        (alone,) = expert.answer([item])
        assert (answer.prediction, answer.probabilities) == (alone.prediction, None)
        assert np.log(answer.confidence) == pytest.approx(np.log(alone.confidence), abs=1e-3)
    shares = torch.tensor([log_likelihood(model, "Ice?", c) for c in ("ab", "cd")]).softmax(0)
    assert together[1].prediction == ("ab ", "cd")[shares.argmax()]
    assert together[1].confidence == pytest.approx(shares.max().item(), abs=1e-4)
    assert 0 < together[0].confidence < 1e-3 < expert.cost(asked[:1])["gflops"]


def test_a_language_model_needs_its_classes_before_a_text(causal):
    with pytest.raises(MetasenseError, match="Fit or load"):
        expert_of(**causal[0]).answer(items("tin"))


def test_an_adapter_gives_the_assistants_replies(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_base_model("base")
    expert = fitted({"backend": "language_model", "model": str(STORED / "adapter-1")}, [])
    replies = json.loads((STORED / "replies.json").read_bytes())
    answers = expert.answer(items(*(ExpertQuestion(q, tuple(c)) for q, c, *_ in replies)))
    assert [(answer.prediction, answer.confidence) for answer in answers] == [
        (prediction, pytest.approx(confidence, abs=1e-3)) for *_, prediction, confidence in replies
    ]


def test_another_tools_adapter_is_refused_with_what_to_do(tmp_path):
    shutil.copy(STORED / "adapter-1/adapter_config.json", tmp_path)
    with pytest.raises(MetasenseError, match="Merge it into its base"):
        expert_of(backend="language_model", model=str(tmp_path))


def test_fits_saved_in_format_1_load(causal, tmp_path):
    probe = expert_of(**save_text_model(tmp_path, hidden_size=4)[0])
    probe.load(SAMPLES / "text-expert-1")
    (answer,) = probe.answer_from(np.array([[3.0, 0, 0, 0]]))
    assert (answer.prediction, answer.score) == ("spam", pytest.approx(2.5))
    language_model = expert_of(**causal[0])
    language_model.load(SAMPLES / "language-model-expert-1")
    assert language_model.answer(items("tin"))[0].prediction in ("ham", "spam")


@pytest.mark.slow
def test_the_back_ends_need_no_package_of_the_vision_extra(causal, tmp_path):
    script = (
        "import sys; sys.modules |= dict.fromkeys(['PIL', 'timm', 'torchvision', 'open_clip'])\n"
        "from metasense.experts import ExpertItem, check_expert\n"
        "from metasense.experts.backends import *\n"
        f"texts, labels = {TEXTS}\n"
        f"for given in {[causal[0], save_text_model(tmp_path)[0]]}:\n"
        "    hardware = HardwareSettings(precision='fp32')\n"
        "    make = lambda: load_expert(ExpertSettings(**given), hardware)\n"
        "    check_expert(make, [ExpertItem(text, text) for text in texts], labels)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
