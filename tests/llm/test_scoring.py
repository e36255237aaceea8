"""Each fast path beside a plain one."""

from dataclasses import fields, replace

import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from metasense.datasets.question import Question
from metasense.errors import MetasenseError
from metasense.llm.answer_trials import answer_questions
from metasense.llm.base_model import load_base_model, model_skeleton
from metasense.llm.generation import generate
from metasense.llm.grading import is_right
from metasense.llm.heads import PaperHead
from metasense.llm.packing import KeyValueCache, Tokenized, tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.self_reports import self_reports
from metasense.llm.settings import Limits
from metasense.llm.token_tree import Branches

from helpers import profile
from tiny_models import (
    CPU,
    FREE,
    LANGUAGE_MODELS,
    LIMITS,
    QUESTIONS,
    byte_tokenizer,
    save_language_model,
)

pytestmark = pytest.mark.usefixtures("_no_gradients")


@pytest.fixture
def _no_gradients():
    with torch.no_grad():
        yield


def plain(name, attention="eager"):
    return transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention)


def plain_scores(model, question):
    """One ordinary forward pass for each choice."""
    summed = []
    for choice in question.choices:
        tokens = torch.tensor(question.prompt + choice)
        logits = model(input_ids=tokens[None]).logits[0, -len(choice) - 1 : -1]
        summed.append(logits.log_softmax(-1).gather(1, tokens[-len(choice) :, None]).sum())
    return torch.stack(summed)


def assert_packing_changes_no_score(model, twin, questions):
    packed = score_choices(model, questions).log_likelihood()
    for row, question in zip(packed, questions, strict=True):
        n = len(question.choices)
        torch.testing.assert_close(row[:n], plain_scores(twin, question), atol=1e-3, rtol=1e-4)
        assert row[n:].isneginf().all()


def test_the_contract_tests_cover_every_language_model_of_the_paper_profile():
    assert set(profile("paper").llm.models.values()) == set(LANGUAGE_MODELS)


def test_packed_choices_score_as_they_do_alone_with_nothing_recorded(architecture, load):
    model, tokenizer = load(architecture)
    questions = tokenize(QUESTIONS, tokenizer, LIMITS)
    assert_packing_changes_no_score(model, plain(architecture, "sdpa"), questions)
    long = [replace(question, prompt=question.prompt * 14) for question in questions]
    assert_packing_changes_no_score(model, plain(architecture, "sdpa"), long)


def test_a_pretrained_model_scores_packed_choices_alike_and_knows_easy_facts(load):
    model, tokenizer = load(profile("quick").llm.models["smollm2"])
    assert_packing_changes_no_score(model, model, tokenize(QUESTIONS, tokenizer, LIMITS))
    trials = answer_questions("x", model, tokenizer, None, QUESTIONS + FREE, "sum", LIMITS).frame
    trials = trials[trials["expert"] == "x_softmax"].set_index("item")
    assert trials.loc[["a", "c", "e"], "prediction"].tolist() == ["apple", "honey", "honey"]
    assert trials.loc[["a", "c", "e"], "correct"].all()


def test_attention_signals_are_those_of_the_full_attention_weights(architecture, load):
    model, tokenizer = load(architecture)
    questions = tokenize(QUESTIONS, tokenizer, LIMITS)
    prompt, choice = questions[0].prompt, questions[0].choices[1]
    output = plain(architecture)(torch.tensor([prompt + choice]), output_attentions=True)
    rows = output.attentions[-1][0, :, len(prompt) :]
    seen = torch.arange(len(prompt), len(prompt + choice)) + 1
    focus = 1 - torch.special.entr(rows).sum(-1) / seen.log()
    cosines = [torch.cosine_similarity(rows[a], rows[b]) for a in range(4) for b in range(a)]
    expected = [focus.mean().item(), torch.stack(cosines).mean().item()]
    signals = score_choices(model, questions).named_signals
    found = [signals.attention_focus[0, 1], signals.attention_consensus[0, 1]]
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_written_answer_is_the_greedy_one_and_scores_as_a_choice_does(architecture, load):
    model, tokenizer = load(architecture)
    answered, on_the_way = generate(model, tokenizer, tokenize(FREE, tokenizer, LIMITS), 6)
    for question in answered:
        (written,) = question.choices
        whole = plain(architecture).generate(
            torch.tensor([question.prompt]), max_new_tokens=6, do_sample=False
        )
        assert written == whole[0, len(question.prompt) :][: len(written)].tolist()
    afterwards = score_choices(model, answered)
    for field in fields(afterwards):
        pair = (getattr(scores, field.name) for scores in (on_the_way, afterwards))
        torch.testing.assert_close(*pair, atol=1e-3, rtol=1e-3)


def test_confidence_is_the_same_alone_and_in_a_padded_batch(architecture, load):
    loaded, head = load(architecture), PaperHead(32, 8)
    alone, batched = (
        [
            answer_questions("base", *loaded, head, part, "sum", LIMITS, prompted=True).frame[
                "score"
            ]
            for part in parts
        ]
        for parts in ([[question] for question in QUESTIONS + FREE], [QUESTIONS + FREE])
    )
    scores = [score for part in alone for score in part]
    assert len(set(scores)) == 6 * 6
    assert batched[0].tolist() == pytest.approx(scores, abs=1e-3)


def test_the_prompted_model_sees_its_own_pick_alone(architecture, load):
    model, tokenizer = load(architecture)
    trials = answer_questions(
        "base", model, tokenizer, None, QUESTIONS, "sum", LIMITS, prompted=True
    ).frame
    row = trials.query("item == 'c' and expert == 'prompted_judged'").iloc[0]
    text = f"Question: {QUESTIONS[2].text}\nAnswer: {row['prediction']}"
    text += "\nIs that answer correct? Yes or No: "
    logits = model(torch.tensor([tokenizer(text).input_ids])).logits[0, -1]
    yes, no = logits[tokenizer("YN").input_ids]
    assert row["score"] == pytest.approx(float(yes - no), abs=1e-3)


def test_a_written_answer_is_judged_as_if_it_had_been_read_again(architecture, load):
    model, tokenizer = load(architecture)
    questions, picks = tokenize(FREE, tokenizer, LIMITS), torch.zeros(len(FREE), dtype=torch.long)
    # Ending at this token makes the first answer the shorter one.
    model.generation_config.eos_token_id = generate(model, tokenizer, questions, 6)[0][0].choices[
        0
    ][2]
    from_writing, from_reading = Branches(), KeyValueCache()
    answered, _ = generate(model, tokenizer, questions, 6, from_writing)
    score_choices(model, answered, from_reading)
    reports = [self_reports(model, tokenizer, c, picks) for c in (from_writing, from_reading)]
    torch.testing.assert_close(*reports, atol=1e-3, rtol=0)


def test_a_prompted_model_reads_each_free_question_and_the_shared_examples_once(llama, load):
    model, tokenizer = load(llama)
    read = []
    embeddings = model.get_input_embeddings()
    embeddings.register_forward_pre_hook(
        lambda _, tokens: read.extend(tokens[0].flatten().tolist())
    )
    answer_questions("base", model, tokenizer, None, FREE, "sum", LIMITS, prompted=True)
    text = tokenizer.decode(read)
    assert [text.count(words) for words in ("Jane Austen", "bees make", "Egypt")] == [1, 1, 1]


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        for value in result if isinstance(result, tuple) else [result]:
            self.size = max(self.size, value.numel() if isinstance(value, torch.Tensor) else 0)
        return result


@pytest.mark.parametrize("free", [False, True])
def test_memory_does_not_grow_with_the_square_of_the_context(llama, load, free):
    model, tokenizer = load(llama)

    def largest(length):
        question = Tokenized([7] * length, [] if free else [[8, 9], [10]], 0, (2, 1), free)
        with LargestTensor() as watched:
            generate(model, tokenizer, [question], 3) if free else score_choices(model, [question])
        return watched.size

    assert largest(2000) < 4.2 * largest(500) < 2000**2


def test_a_long_prompt_loses_its_start_and_keeps_its_answers():
    tokenizer, limits = (
        byte_tokenizer(),
        Limits(max_length=32, long_max_length=64, max_new_tokens=4),
    )
    question = Question("q", "made", "word " * 100 + "why?", ["yes", "never"], 1)
    short, long = tokenize([question, replace(question, long=True)], tokenizer, limits)
    whole = tokenizer.decode(short.prompt + short.choices[1])
    assert (len(whole), len(long.prompt + long.choices[1])) == (32, 64)
    assert whole.endswith("why?\nAnswer: never")


def test_an_answer_longer_than_the_limit_is_reported():
    with pytest.raises(MetasenseError, match=r"Question q has a choice of 201 .* max_length"):
        tokenize([Question("q", "made", "Why?", ["x" * 200, "y"], 0)], byte_tokenizer(), LIMITS)


def test_a_special_token_in_a_question_stays_text():
    tokenizer, question = byte_tokenizer(), Question("q", "made", "Is <end> a tag?", ["a", "b"], 0)
    assert tokenizer.eos_token_id not in tokenize([question], tokenizer, LIMITS)[0].prompt


@pytest.mark.parametrize(
    ("model_type", "settings", "cause"),
    [
        ("bloom", {}, "does not follow a 4D attention mask"),
        ("mamba", {}, "not plain attention"),
        ("jamba", {"num_experts": 2}, "not plain attention"),
        ("lfm2", {"full_attn_idxs": [1]}, "not plain attention"),
        ("bert", {}, "is an encoder"),
        ("llama", {"quantization_config": {"quant_method": "mxfp4"}}, "quantised"),
    ],
)
def test_a_model_that_cannot_work_is_refused_without_its_weights(
    tmp_path, model_type, settings, cause
):
    with pytest.raises(MetasenseError, match=f"cannot be scored: .*{cause}"):
        model_skeleton(save_language_model(model_type, tmp_path, **settings), 128)


def test_a_model_that_drops_the_positions_is_refused_on_loading(llama, load, monkeypatch):
    model_class = transformers.LlamaModel
    forward = model_class.forward
    monkeypatch.setattr(
        model_class,
        "forward",
        lambda self, **given: forward(self, **given | {"position_ids": None}),
    )
    with pytest.raises(MetasenseError, match="does not follow a 4D attention mask"):
        load(llama)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("gemma2", {"attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 1}),
        ("gpt_oss", {"num_local_experts": 4, "sliding_window": 256}),
    ],
)
def test_soft_caps_and_attention_sinks_are_kept(tmp_path, load, model_type, settings):
    name = save_language_model(model_type, tmp_path, **settings)
    (model, tokenizer), twin = load(name), plain(name)
    questions = tokenize(QUESTIONS, tokenizer, LIMITS)
    assert_packing_changes_no_score(model, twin, questions)
    answered, on_the_way = generate(model, tokenizer, tokenize(FREE, tokenizer, LIMITS), 6)
    expected = torch.stack([plain_scores(twin, question) for question in answered])
    torch.testing.assert_close(on_the_way.summed, expected, atol=1e-3, rtol=1e-4)

    prompt, choice = questions[0].prompt, questions[0].choices[1]
    rows = twin(torch.tensor([prompt + choice]), output_attentions=True).attentions[-1]
    rows = torch.nn.functional.normalize(rows[0, :, len(prompt) :], p=1, dim=-1)
    seen = torch.arange(len(prompt), len(prompt + choice)) + 1
    focus = (1 - torch.special.entr(rows).sum(-1) / seen.log()).mean()
    found = score_choices(model, questions).named_signals.attention_focus[0, 1]
    assert found == pytest.approx(focus.item(), abs=1e-4)


def test_a_limit_beyond_the_sliding_window_is_refused(tmp_path):
    with pytest.raises(MetasenseError, match="sliding_window 64"):
        load_base_model(save_language_model("mistral", tmp_path, sliding_window=64), CPU, 128)


@pytest.mark.parametrize(
    ("answer", "reference", "right"),
    [
        ("It was The BEATLES.", "Beatles", True),
        ("Beyonce", "Beyoncé", True),
        ("about 1,000 km", "1000", True),
        ("12", "2.", False),
        ("3.5", "5", False),
        ("-4", "4", False),
        ("Romeo", "Rome", False),
        ("", "?", False),
        ("gold or tin", "tin", False),
        ("Tin.", "tin", True),
    ],
)
def test_a_free_answer_is_graded_by_normalised_match(answer, reference, right):
    assert (
        is_right(answer, Question("q", "made", "Gold or tin?", [], -1, references=[reference]))
        is right
    )
