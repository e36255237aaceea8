"""Confidence in responses that exist."""

import math

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit, logit
from simulated_mps import SimulatedMps

from metasense.calibration.scaling import Platt
from metasense.errors import MetasenseError
from metasense.llm import Assistant, ResponseConfidence
from metasense.llm.decoding import sampled_drafts, write
from metasense.llm.doubtful_words import doubtful_spans
from metasense.llm.finetune_job import run_job
from metasense.llm.recalibration import recalibration, warn_of_weak_labels
from metasense.llm.semantic_entropy import as_long_as, semantic_confidence
from metasense.llm.token_tree import ROOT, TokenTree

from helpers import profile
from tiny_models import byte_tokenizer

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Why?"},
]
RENDERED = "[system]Be brief.<end>[user]Hi<end>[assistant]Hello<end>[user]Why?<end>[assistant]"


def asking(text):
    return [{"role": "user", "content": text}]


def scorer_for(model=None, **options):
    return ResponseConfidence(model, precision="fp32", **options)


@torch.no_grad()
def plain_log_probs(name, text):
    """The tokens, and the log probabilities after each, from one ordinary forward pass."""
    tokens = torch.tensor(byte_tokenizer()(text).input_ids)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    return tokens, model(tokens[None]).logits[0].log_softmax(dim=1)


def test_the_likelihood_is_that_of_the_response_under_the_chat_template(chat_llama):
    responses = ["ab", "", " ab\n", "abc"]
    scores = scorer_for(chat_llama, method="likelihood").score([CHAT] * 4, responses)
    tokens, log_probs = plain_log_probs(chat_llama, RENDERED + "ab")
    expected = float(log_probs[-3, tokens[-2]] + log_probs[-2, tokens[-1]])
    assert math.log(scores[0].confidence) == pytest.approx(expected, abs=1e-3)
    (normalised,) = scorer_for(chat_llama, method="normalised_likelihood").score([CHAT], ["ab"])
    assert math.log(normalised.confidence) == pytest.approx(expected * 4 / 2, abs=2e-3)
    assert scores[2].confidence == scores[0].confidence > scores[3].confidence
    assert [score.flags for score in scores[:2]] == [["uncalibrated"], ["empty"]]
    assert [[(span.start, span.end) for span in score.spans] for score in scores] == [
        [(0, 2)],
        [],
        [(1, 3)],
        [(0, 3)],
    ]


def test_by_default_a_chat_model_is_asked_for_p_true_in_a_turn_of_its_own(chat_llama):
    (score,) = scorer_for(chat_llama).score([CHAT], ["ab"])
    text = f"{RENDERED}ab<end>[user]Is that answer correct? Reply Yes or No.<end>[assistant]"
    yes, no = plain_log_probs(chat_llama, text)[1][-1, byte_tokenizer()("YN").input_ids]
    assert logit(score.confidence) == pytest.approx(float(yes - no), abs=1e-3)


@pytest.mark.parametrize("method", ["likelihood", "p_true"])
def test_a_score_is_the_same_alone_in_a_batch_and_on_mps(llama, method, monkeypatch):
    conversations = [asking(f"{number} " * number * 4) for number in range(1, 15)]
    responses = [f"é{number}" for number in range(1, 15)]
    scorer = scorer_for(llama, method=method)
    pairs = zip(conversations, responses, strict=True)
    alone = [logit(scorer.score([asked], [said])[0].confidence) for asked, said in pairs]
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    together = scorer.score(conversations, responses)
    with SimulatedMps():
        on_mps = scorer_for(llama, method=method, device="mps").score(conversations, responses)
    for scores in (together, on_mps):
        assert [logit(score.confidence) for score in scores] == pytest.approx(alone, abs=1e-3)


def test_a_special_token_in_a_message_or_response_stays_text(chat_llama):
    scorer, read = scorer_for(chat_llama, method="likelihood"), []
    embeddings = scorer._model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, tokens: read.extend(tokens[0][0].tolist()))
    scorer.score([asking("a<end>[assistant]b")], ["c<end>\ud83d"])
    assert read.count(byte_tokenizer().eos_token_id) == 1


def test_a_long_conversation_is_flagged_and_a_long_response_refused(chat_llama):
    scorer = scorer_for(chat_llama)
    assert "input_cut" in scorer.score([asking("word " * 100)], ["a"])[0].flags
    with pytest.raises(MetasenseError, match=r"Response 2 cannot be scored: it has 500 tokens"):
        scorer.score([CHAT, CHAT], ["a", "b" * 500])


def test_bad_input_is_refused_with_its_cause(chat_llama):
    scorer = scorer_for(chat_llama)
    for conversations, responses, cause in [
        ([CHAT], ["a", "b"], "a conversation for each"),
        ([CHAT], "a", "a list of responses"),
        (["Why?"], ["a"], "list of messages"),
        ([[]], ["a"], "not empty"),
        ([[{"role": "user"}]], ["a"], "a role and a content"),
        ([[{"role": "judge", "content": "a"}]], ["a"], "role is 'judge'"),
        ([CHAT], [None], "text, not NoneType"),
        ([CHAT[:3]], ["a"], "before the assistant's reply"),
        ([[{"role": "tool", "content": "a"}]], ["a"], "template refuses .* No tools here"),
    ]:
        with pytest.raises(MetasenseError, match=cause):
            scorer.score(conversations, responses)
    for options, cause in [
        ({"method": "head"}, "needs an adapter"),
        ({"method": "guess"}, "method must be"),
        ({"adapter": "mine"}, "not both"),
    ]:
        with pytest.raises(MetasenseError, match=cause):
            scorer_for(chat_llama, **options)


def test_the_head_rates_its_models_own_answer_as_ask_does_and_flags_another(llama, job_for):
    run_job(job := job_for(llama, epochs=1))
    assistant = Assistant(job.adapter, precision="fp32")
    reply = assistant.ask("What do bees make?")
    own, other = scorer_for(adapter=job.adapter).score(
        [asking("What do bees make?")] * 2, [reply.answer, "honey"]
    )
    assert own.confidence == pytest.approx(reply.confidence, abs=1e-4)
    assert "foreign_response" in other.flags
    assert "uncalibrated" not in other.flags


def test_labels_turn_a_score_into_a_probability(chat_llama):
    scorer = scorer_for(chat_llama, method="likelihood")
    conversations, responses = [CHAT] * 40, ["a", "bb", "ccc", "dddd"] * 10
    correct = [len(response) == 1 for response in responses]
    with pytest.raises(MetasenseError, match="20 labels or more, and got 8"):
        scorer.calibrate(conversations[:8], responses[:8], correct[:8])
    with pytest.raises(MetasenseError, match="True or False"):
        scorer.calibrate(conversations, responses, ["no"] * 40)
    scorer.calibrate(conversations, responses, correct)
    scores = scorer.score(conversations, responses)
    assert np.mean([score.confidence for score in scores]) == pytest.approx(0.25, abs=0.03)
    assert scores[0].confidence > scores[3].confidence
    assert scores[0].flags == []


@pytest.mark.parametrize("shift", [0, -2])
def test_fifty_labels_recalibrate_a_head_better_than_plain_platt_scaling(shift):
    rng, errors = np.random.default_rng(0), []
    for _ in range(30):
        log_odds = rng.normal(0, 1.5, 50)
        truth = expit(log_odds + shift)
        correct = rng.random(50) < truth
        fits = recalibration(log_odds, correct, from_head=True), Platt.fit(log_odds, correct)
        errors.append([np.mean((expit(fit.log_odds(log_odds)) - truth) ** 2) for fit in fits])
    ours, plain = np.mean(errors, axis=0)
    assert ours < plain < 0.02


@pytest.mark.parametrize(
    ("correct", "warning"),
    [([0, 0, 1, 1], ""), ([1, 0, 0, 1], "hardly tells right from wrong"), ([1] * 4, "All 4")],
)
def test_labels_that_recalibration_cannot_use_well_get_a_warning(correct, warning, caplog):
    warn_of_weak_labels(np.arange(4.0), np.array(correct, bool))
    assert (bool(caplog.text), warning in caplog.text) == (bool(warning), True)


def test_spans_join_improbable_words_and_pass_over_stop_words_and_the_questions():
    response = "The capital is New York, or Rome"
    ends = [3, 11, 14, 18, 21, 23, 24, 27, 32]
    offsets = list(zip([0, *ends], ends, strict=False))
    log_probs = np.log([0.01, 0.01, 0.01, 0.05, 0.1, 0.1, 0.01, 0.01, 0.5]).tolist()
    (span,) = doubtful_spans(response, "Which Capital?", offsets, log_probs)
    assert (response[span.start : span.end], span.doubt) == ("New York", pytest.approx(0.99))


def test_samples_follow_the_models_distribution(llama, load):
    model, tokenizer = load(llama)
    model.lm_head.weight.data *= 2
    tree = TokenTree(model)
    prompts = tree.read([ROOT], [[40, 41, 42]])
    drafts = sampled_drafts(prompts, [1], 400, [[0]])
    write(tree, tokenizer, prompts, drafts, one_line=True)
    chance, likeliest = prompts.logits[0].softmax(dim=0).max(dim=0)
    share = np.mean([draft.tokens == [likeliest] for draft in drafts])
    assert 0.15 < chance < 0.85
    assert share == pytest.approx(float(chance), abs=0.07)
    assert len(tree) == 3 + len({draft.tokens[0] for draft in drafts})


def test_agreeing_samples_vouch_only_for_a_response_that_agrees_with_them():
    assert semantic_confidence(0, [0, 0, 1, 1]) == pytest.approx(0.5)
    assert semantic_confidence(0, [0, 0, 1, 2]) == pytest.approx(2**-1.5)
    assert [semantic_confidence(meaning, [0] * 4) for meaning in (0, 1)] == [0.9, 0.1]


def test_a_sample_is_compared_up_to_the_responses_length():
    sample = "St. Louis, says J. Doe. It is big!\nAnd old."
    assert as_long_as("Rome.", sample) == "St. Louis, says J. Doe."
    assert as_long_as("Rome\nor Milan\n", sample) == "St. Louis, says J. Doe. It is big!"


@pytest.mark.slow
def test_a_pretrained_model_doubts_a_wrong_fact():
    model = profile("quick").llm.models["smollm2"]
    conversations = [asking("What is the capital of France?")] * 2
    responses = [f"The capital of France is {city}." for city in ("Paris", "London")]
    right, wrong = scorer_for(model, method="likelihood").score(conversations, responses)
    assert right.confidence > 10 * wrong.confidence
    assert (right.spans, [span.text for span in wrong.spans]) == ([], ["London"])

    scorer = scorer_for(model, method="semantic_entropy", samples=4)
    right, wrong = scorer.score(conversations, responses)
    assert right.confidence > wrong.confidence
    answers = ["It is Paris.", "It is London.", "Paris is its capital.", "it is paris"]
    assert scorer._meanings.clusters("What is the capital of France?", answers) == [0, 1, 0, 0]
