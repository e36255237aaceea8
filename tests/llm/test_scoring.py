import pytest
import torch

from metasense.datasets.question import Question
from metasense.errors import MetasenseError
from metasense.llm.answering import answer_questions
from metasense.llm.base_model import load_base_model
from metasense.llm.head import ConfidenceHead
from metasense.llm.packing import tokenize
from metasense.llm.scoring import score_choices

from helpers import profile
from tiny_models import CPU, LANGUAGE_MODELS, QUESTIONS, byte_tokenizer, save_language_model


def plain_scores(model, question):
    """One ordinary forward pass for each choice."""
    summed = []
    for choice in question.choices:
        tokens = torch.tensor(question.prompt + choice)
        logits = model(input_ids=tokens[None]).logits[0, -len(choice) - 1 : -1]
        summed.append(logits.log_softmax(-1).gather(1, tokens[-len(choice) :, None]).sum())
    return torch.stack(summed)


@torch.inference_mode()
def assert_packing_changes_no_score(model, questions):
    packed = score_choices(model, questions).log_likelihood
    for row, question in zip(packed, questions, strict=True):
        n = len(question.choices)
        torch.testing.assert_close(row[:n], plain_scores(model, question), atol=1e-3, rtol=1e-4)
        assert row[n:].isneginf().all()


def test_the_contract_tests_cover_every_language_model_of_the_paper_profile():
    assert set(profile("paper").llm.models.values()) == set(LANGUAGE_MODELS)


def test_packed_choices_score_as_they_do_alone(architecture, load):
    assert_packing_changes_no_score(*load(architecture))


def test_a_pretrained_model_scores_packed_choices_alike_and_knows_easy_facts(load):
    model, questions = load(profile("quick").llm.models["smollm2"])
    assert_packing_changes_no_score(model, questions)
    trials = answer_questions(model, None, QUESTIONS, questions, 4).frame.set_index("item")
    assert trials.loc[["a", "c"], "prediction"].tolist() == ["apple", "honey"]


def test_confidence_is_the_same_alone_and_in_a_padded_batch(architecture, load):
    model, questions = load(architecture)
    head = ConfidenceHead(32, 8)
    alone, batched = (answer_questions(model, head, QUESTIONS, questions, n).frame for n in (1, 4))
    assert alone["score"].nunique() == 8
    assert batched["score"].tolist() == pytest.approx(alone["score"].tolist(), abs=1e-4)


def test_a_long_prompt_loses_its_start_and_keeps_its_answers():
    tokenizer = byte_tokenizer()
    question = Question("q", "made", "word " * 100 + "why?", ["yes", "never"], 1)
    (tokenized,) = tokenize([question], tokenizer, 32)
    whole = tokenizer.decode(tokenized.prompt + tokenized.choices[1])
    assert len(whole) == 32
    assert whole.endswith("why?\nAnswer: never")


def test_an_answer_longer_than_the_limit_is_reported():
    with pytest.raises(MetasenseError, match=r"Question q has a choice of 41 .* llm\.max_length"):
        tokenize([Question("q", "made", "Why?", ["x" * 40, "y"], 0)], byte_tokenizer(), 32)


def test_a_special_token_in_a_question_stays_text():
    tokenizer = byte_tokenizer()
    (tokenized,) = tokenize(
        [Question("q", "made", "Is <end> a tag?", ["a", "b"], 0)], tokenizer, 64
    )
    assert tokenizer.eos_token_id not in tokenized.prompt


def test_a_model_that_ignores_position_ids_is_refused(tmp_path):
    with pytest.raises(MetasenseError, match="does not follow a 4D attention mask"):
        load_base_model(save_language_model("bloom", tmp_path), CPU, 128)


def test_a_limit_beyond_the_sliding_window_is_refused(tmp_path):
    with pytest.raises(MetasenseError, match="sliding_window 64"):
        load_base_model(save_language_model("mistral", tmp_path, sliding_window=64), CPU, 128)
