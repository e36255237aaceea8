"""Chat prompts, context, long answers, heads without LoRA, and what a reply warns of."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

from metasense.cli import main
from metasense.datasets.question import Question
from metasense.datasets.question_file import read_question_file
from metasense.errors import MetasenseError
from metasense.llm import Assistant, assistant, learning_curve
from metasense.llm.answer_trials import answer_questions
from metasense.llm.familiarity import Familiarity
from metasense.llm.frozen_head import FrozenFit, fit_frozen
from metasense.llm.generation import answer_text, generate
from metasense.llm.own_answers import highest_confidence, own_answers
from metasense.llm.packing import tokenize
from metasense.llm.settings import PLAIN, Limits, PromptStyle

from helpers import profile
from tiny_models import FREE, LIMITS, QUESTIONS, byte_tokenizer, pet_questions

PETS = ["Pet 0-9?", ["mud", "cow", "ink"]]
SHOUT = "!" * 60


def write_pets(path, count, seed=0, **columns):
    rows = [[q.text, *q.choices, "ABC"[q.answer]] for q in pet_questions(count, seed=seed)]
    frame = pd.DataFrame(rows, columns=["question", "A", "B", "C", "answer"])
    frame.assign(**columns).to_csv(path, index=False)
    return str(path)


@pytest.fixture(scope="module")
def head_only(llama, tmp_path_factory):
    folder = tmp_path_factory.mktemp("head")
    file = write_pets(folder / "q.csv", 120)
    assert main(["train", file, "--model", llama, "--head-only", "--out", f"{folder}/mine"]) == 0
    return folder / "mine"


def test_each_style_words_its_prompt(chat_llama, load):
    tokenizer = load(chat_llama)[1]
    question = Question("q", "made", "Why?", [], -1, context="It rains.")

    def prompt(**style):
        (tokenized,) = tokenize([question], tokenizer, Limits(), PromptStyle(**style))
        return tokenizer.decode(tokenized.prompt)

    assert prompt(system="Hi.", long_answers=True) == "Hi.\nQuestion: It rains.\n\nWhy?\nAnswer:"
    assert prompt(chat=True, long_answers=True) == "[user]It rains.\n\nWhy?<end>[assistant]"
    assert prompt(chat=True, system="Hi.").startswith("[system]Hi.<end>[user]What do cows drink?")
    with pytest.raises(MetasenseError, match="no chat template"):
        tokenize([question], byte_tokenizer(), LIMITS, PromptStyle(chat=True))


def test_a_long_answer_goes_past_a_line_break_and_a_cut_one_says_so(llama, load):
    model, tokenizer = load(llama)
    script = tokenizer("a\nb<end>").input_ids

    def written(max_new_tokens, **style):
        tokens = iter(script)

        def follow_the_script(_layer, _inputs, logits):
            return logits.index_fill(2, torch.tensor([next(tokens)]), 100)

        questions = tokenize(FREE[:1], tokenizer, LIMITS, PromptStyle(**style))
        with model.lm_head.register_forward_hook(follow_the_script):
            (answered,), _ = generate(model, tokenizer, questions, max_new_tokens)
        return answer_text(tokenizer, answered.choices[0]), answered.answer_is_cut

    assert written(6) == ("a", False)
    assert written(3, long_answers=True) == ("a\nb", False)
    assert written(2, long_answers=True) == ("a", True)


def test_an_adapter_is_asked_as_it_was_trained(chat_llama, tmp_path, monkeypatch, capsys):
    file = write_pets(tmp_path / "q.csv", 20, context='["One.", "Two."]')
    with (tmp_path / "q.csv").open("a") as rows:
        rows.writelines(f"Why {number}?,,,,so,\n" for number in range(20))
    read = []
    monkeypatch.setattr(
        "metasense.llm.packing.token_ids",
        lambda texts, tokenizer, chat: read.extend(texts) or tokenizer(texts).input_ids,
    )
    style = ["--chat", "--system=Hi.", "--long-answers", "--max-new-tokens=3"]
    lengths = ["--long-max-length=300", "--out", str(tmp_path / "mine")]
    assert main(["train", file, "--model", chat_llama, *style, *lengths]) == 0
    prompts = {text for text in read if "?" in text}
    assert len(prompts) == 40
    assert "[system]Hi.<end>[user]One.\n\nTwo.\n\nPet 0-3?<end>[assistant]" in prompts

    ask = ["ask", "Why?", "--adapter", str(tmp_path / "mine"), "--json"]
    assert main([*ask, "--context=One.", "--context=Two.", "--system=Ho."]) == 0
    assert read[-1] == "[system]Ho.<end>[user]One.\n\nTwo.\n\nWhy?<end>[assistant]"
    printed = capsys.readouterr()
    assert "answer_cut" in json.loads(printed.out)["flags"]
    assert "reached the limit on new tokens" in printed.err
    loaded = Assistant(tmp_path / "mine")
    assert len(loaded.ask("Why?", max_new_tokens=30).answer) > 3
    assert "input_cut" in loaded.ask("Why?", context="word " * 100).flags


def test_a_head_without_lora_gives_the_frozen_models_confidence(head_only, llama, load):
    assert {file.name for file in head_only.iterdir()} == {
        "metasense.json",
        "confidence_head.safetensors",
    }
    loaded = Assistant(head_only, rerank=True, none_right=0, precision="fp32")
    reply = loaded.ask(*PETS)
    assert (reply.answer, reply.flags) == ("cow", [])
    asked = Question("q", "made", *PETS, 1)
    trials = answer_questions("x", *load(llama), loaded._head, [asked], "sum", LIMITS).frame
    expected = trials.set_index("expert").loc["x_reranked", "confidence"]
    assert reply.confidence == pytest.approx(expected, abs=1e-4)


def test_confidence_falls_where_no_choice_is_right(head_only):
    def confidences(none_right):
        loaded = Assistant(head_only, rerank=True, none_right=none_right)
        sets = (["mud", "cow"], ["mud", "pen"], ["ink", "mist"], ["pen", "ink"])
        return [loaded.ask("Pet 0-9?", choices).confidence for choices in sets]

    intact, *without_a_pet = confidences(0.15)
    assert max(without_a_pet) < 0.25 < 0.8 < intact
    assert min(confidences(0)) > 0.4


def test_the_models_own_answer_caps_the_confidence_in_other_choices(head_only, monkeypatch):
    monkeypatch.setattr(assistant, "own_answers", lambda *_: [("Hamsters", 0.9)])
    loaded = Assistant(head_only, rerank=True)
    capped = loaded.ask(*PETS)
    assert (capped.confidence, capped.flags) == (pytest.approx(0.1), ["other_answer"])
    assert highest_confidence(["a cat", "the hamster"], "Hamsters", 0.9) == 1
    assert highest_confidence(["a cat"], "a dog", 0.75) == 0.25


def test_recalibration_follows_new_labels_and_makes_their_kind_familiar(
    head_only, tmp_path, capsys
):
    def replies(adapter):
        loaded = Assistant(adapter, none_right=0)
        return [loaded.ask(text, PETS[1]) for text in texts]

    texts = [f"Pet 3-{number}?{SHOUT}" for number in range(25)]
    before = replies(head_only)
    # In this file the model is always right. Its last five questions are held out.
    file = {"question": texts, "choices": [PETS[1]] * 25, "answer": [r.answer for r in before]}
    pd.DataFrame(file)[:20].to_json(tmp_path / "q.jsonl", orient="records", lines=True)
    command = ["train", str(tmp_path / "q.jsonl"), "--recalibrate", str(head_only), "--out"]
    assert main([*command, str(tmp_path / "new")]) == 0
    assert "All 20 answers are right" in capsys.readouterr().err
    before, after = before[20:], replies(tmp_path / "new")[20:]
    assert [reply.answer for reply in after] == [reply.answer for reply in before]
    assert before[0].confidence < 0.7 < after[0].confidence
    assert all(reply.flags == ["unfamiliar_input"] for reply in before)
    assert sum(not reply.flags for reply in after) >= 4


def test_answers_that_never_match_and_a_replaced_adapter_are_named(llama, tmp_path, capsys):
    rows = [{"question": f"Pet {n}?", "answer": "It is a cat, of course."} for n in range(20)]
    pd.DataFrame(rows).to_csv(file := tmp_path / "q.csv")
    command = ["train", str(file), "--model", llama, "--head-only", "--max-new-tokens=2"]
    for is_replaced in (False, True):
        assert main([*command, "--out", str(tmp_path / "mine")]) == 0
        said = capsys.readouterr().err
        assert ("will be replaced" in said) == is_replaced
    assert "right on 0 of 4 held-out questions without choices" in said
    assert "keep those to a few words" in said


def test_a_context_is_read_under_its_other_names(tmp_path, caplog):
    row = {"question": "Pet?", "answer": "cat", "retrieved_contexts": [{"text": "A cat."}, "Yes."]}
    pd.DataFrame([row | {"context": None}]).to_json(file := tmp_path / "q.json", orient="records")
    assert read_question_file(file, "own")[0].context == "A cat.\n\nYes."
    pd.DataFrame([row | {"context": "pets"}]).to_json(file, orient="records")
    assert not read_question_file(file, "own")[0].context
    assert "two contexts, retrievedcontexts and context" in caplog.text


def test_flags_that_would_do_nothing_are_refused(head_only, llama, tmp_path, capsys):
    train = ["train", write_pets(tmp_path / "q.csv", 10), "--out", str(tmp_path / "new")]
    for flags, cause in [
        (["--model", llama, "--head-only", "--epochs=2"], "leave out --epochs"),
        (["--recalibrate", str(head_only), "--chat"], "leave out --chat"),
        (["--recalibrate", str(head_only)], "has 10 questions with choices"),
        (["--model", llama, "--max-length=20"], "at least twice --max-new-tokens"),
    ]:
        assert main([*train, *flags]) == 1
        assert cause in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_about_one_familiar_input_in_a_hundred_is_flagged():
    states = torch.randn(3, 1000, 1, 8, generator=torch.Generator().manual_seed(0))
    familiarity = Familiarity(8)
    familiarity.remember(states[0])
    familiarity.set_limit(states[1], free=True)
    assert 0.002 < familiarity.is_unfamiliar(states[2], free=True).float().mean() < 0.025
    assert familiarity.is_unfamiliar(states[2] + 3, free=True).float().mean() > 0.95
    assert not familiarity.can_tell(free=False)


def test_the_learning_curve_is_saved_and_rates_the_same_picks(llama, load, tmp_path, monkeypatch):
    monkeypatch.setattr(learning_curve, "LABEL_COUNTS", (40, 1000))
    loaded = load(llama)
    fit_frozen(*loaded, pet_questions(50), pet_questions(20, seed=1), LIMITS)[0].save(
        tmp_path / "f"
    )
    frozen = FrozenFit.load(tmp_path / "f", 32)
    questions = pet_questions(30, seed=2) + QUESTIONS[:1] + FREE
    trials = answer_questions(
        "base",
        *loaded,
        None,
        questions,
        frozen.rule,
        LIMITS,
        head_name="frozen",
        curve=frozen.curve,
    ).frame.query("form == 'choice'")
    by_expert = trials.assign(error=(trials["confidence"] - trials["correct"]) ** 2).groupby(
        "expert"
    )
    assert by_expert["prediction"].agg(tuple).nunique() == 1
    brier = by_expert["error"].mean()
    assert brier["frozen_head_40"] < brier["base_platt_40"] < brier["base_softmax"]
    assert np.isfinite(trials["score"]).all()


@pytest.mark.slow
def test_a_pretrained_model_leaves_little_confidence_for_london(load):
    model, tokenizer = load(profile("quick").llm.models["smollm2"])
    question = Question("q", "made", "What is the capital of France?", ["London", "a wet sock"], 0)
    (own,) = own_answers(model, tokenizer, [question], LIMITS, PLAIN)
    assert highest_confidence(question.choices, *own) < 0.3
    assert highest_confidence(["London", "Paris."], *own) == 1
