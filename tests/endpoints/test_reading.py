"""Replies as models really write them."""

import math

import pytest

from metasense.endpoints.prompt import keyed, numbered
from metasense.endpoints.reading import read_answer
from metasense.endpoints.reply import Reply, Token, reply_from

from chat_server import completion

CHOICES = keyed(["iron", "wood", "a dog", "glass"])


def read(text, source="stated", choices=CHOICES, question="", **reply):
    return read_answer([reply_from(completion(text, **reply).body)], source, choices, question)


@pytest.mark.parametrize(
    "thought",
    [
        "<think>{}</think> ",
        "{}\n</think>\n\n",
        "<thinking>{}</thinking>",
        "<think>Hm.</think><think>{}</think>",
        "[THINK]{}[/THINK]",
        "◁think▷{}◁/think▷",
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
        "analysis{}assistantfinal",
    ],
)
def test_reasoning_gives_neither_the_answer_nor_the_confidence(thought):
    thought = thought.format("My first answer: 3. Confidence: 30%")
    choices = numbered(["iron", "wood", "glass"])
    whole = read(thought + "Answer: 1 Confidence: 90%", choices=choices)
    assert (whole.prediction, whole.confidence) == ("iron", 0.9)
    bare = read(thought + "1", choices=choices)
    assert (bare.prediction, bare.confidence) == ("iron", None)
    assert read(thought, choices=choices).status == "unreadable"


def test_reasoning_that_never_closes_or_comes_as_a_part_is_no_answer():
    assert read("<think>Answer: B\nConfidence: 30%").status == "unreadable"
    parts = [{"type": "thinking", "thinking": "Answer: B"}, {"type": "text", "text": "A"}]
    assert read(parts).prediction == "iron"


@pytest.mark.parametrize(
    "reply",
    [
        *("B", "b", " B.\n", "(B)", "**B**", "B) wood", "B. Wood.", "B wood", "Option B", "Wood"),
        *("B: it burns", "B is correct.", "B\n\nA metal would not burn.", "It burns.\n\nB"),
        *("Answer: B", "**Answer:** B", "**Answer**: (B) wood", "### Answer:\nB", "ANSWER: $B$"),
        *("The answer is B.", "The correct answer is:\n\nB. wood", "It is wood, I think."),
        *('{"confidence": 0.5, "answer": "B"}', "<answer>B</answer>", r"So $\boxed{\text{B}}$"),
        "Answer: A\nWait, that is a metal. Final answer: B",
        "Answer: B\nIf it were a metal, the answer is A.",
        "Answer: B\nConfidence in my answer: 90%",
        "A. iron does not burn.\nB. wood does.\nAnswer: B",
        "A tree gives wood.",
        "B, I think",
        "The letter of your choice is B.",
        "I would choose B.",
        "Here is the answer: B",
        "The answer is A. Wait, no, the answer is B.",
        "Answer: A. Hm, no. Final answer: B",
    ],
)
def test_a_choice_is_found(reply):
    assert read(reply).prediction == "wood"


@pytest.mark.parametrize(
    "reply",
    [
        *("", "A good question!", "Answer: A metal", "I cannot say.", "E", "A or B", "A, B"),
        *("Answer: B and D", "A. iron\nB. wood", "A. wood", "It is not wood.", "iron or wood"),
        *("B vitamins help.", "A is wrong.", "Answer: <the letter of your choice>", "D-day"),
    ],
)
def test_a_reply_that_picks_no_one_choice_has_no_answer_and_no_confidence(reply):
    answer = read(f"{reply}\nConfidence: 80%")
    assert (answer.status, answer.prediction, answer.confidence) == ("unreadable", None, None)


@pytest.mark.parametrize(
    ("choices", "reply", "expected"),
    [
        (CHOICES, "A dog", "a dog"),
        (CHOICES, "A", "iron"),
        (keyed(["E. coli", "C. elegans", "yeast"]), "C. elegans", "C. elegans"),
        (keyed(["O", "A", "B"]), "B", "A"),
        (keyed(["Go", "C++", "Java", "C#"]), "C#", "C#"),
        (keyed(["5", "-5", "15"]), "It is -5.", "-5"),
        (numbered(["7", "2.5", "1"]), "Answer: 1", "7"),
        (numbered(["7", "1.5", "1"]), "Answer: 1.5", "1.5"),
        (numbered(["2 hours", "1 hour"]), "Answer: 2 hours", "2 hours"),
        (numbered(["a day", "a week"]), "Answer: 2 hours", None),
    ],
)
def test_a_key_is_told_from_a_text_that_looks_like_one(choices, reply, expected):
    assert read(reply, choices=choices).prediction == expected


@pytest.mark.parametrize(
    ("question", "reply", "expected"),
    [
        ("What is the capital of France?", "The capital of France is Paris.", "Paris"),
        ("Is the Nile or the Rhine longer?", "The Nile is longer.", "The Nile is longer"),
        ("Which river is longest?", "The Nile is longest.", "The Nile is longest"),
        ("", "Not Lyon.\nAnswer: **Paris, France**. Confidence: 80%", "Paris, France"),
        ("", r"The final answer is $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        ("", "The answer is St. Louis. It is not Chicago.", "St. Louis"),
        ("", "Good question. It is Paris.", "Good question. It is Paris"),
        ("", "-3.5 (confidence: 80%)", "-3.5"),
    ],
)
def test_a_free_answer_is_found(question, reply, expected):
    assert read(reply, choices={}, question=question).prediction == expected


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        *[(f"Confidence: {text}", 0.8) for text in ("80", "80 %", "0.8", ".8", "0,8", "8/10")],
        *[(f"Confidence: {text}", 0.8) for text in ("4 out of 5", "<80>%", "High (80%)")],
        ("**Confidence (0-100):** 80", 0.8),
        ("I am 80% sure.", 0.8),
        ("Confidence: 30%\nOn reflection, confidence: 80%", 0.8),
        ("Confidence: 0.5%", 0.005),
        ("Confidence: 0", 0),
        *[(f"Confidence: {text}", None) for text in ("700", "-5", "1", "70-90%", "3/0", "1e-2")],
        ("Confidence: high, for 3 reasons", None),
        ("Confidence: <the chance that it is right, 0 to 100>%", None),
        ("", None),
    ],
)
def test_a_stated_confidence_is_read_or_stays_missing(stated, expected):
    answer = read(f"Answer: B\n{stated}")
    assert (answer.prediction, answer.confidence) == ("wood", expected)


@pytest.mark.parametrize(
    ("reply", "choices", "expected"),
    [
        ("B", CHOICES, ("wood", None)),
        ("B. wood, since it bur", CHOICES, ("wood", None)),
        ("Answer: B\nConfidence: 9", CHOICES, ("wood", None)),
        ("Answer: B\nConfidence: 95%\nBecau", CHOICES, ("wood", 0.95)),
        ("Answer: Paris\nConfid", {}, ("Paris", None)),
        ("Answer: Par", {}, (None, None)),
        ("Okay, so maybe the answer is B. Confidence: 30%. But wai", CHOICES, (None, None)),
        ("Let me think.\nAnswer: B\nNo, wai", CHOICES, (None, None)),
        ("<think>Answer: B\n", CHOICES, (None, None)),
        ("1", numbered([f"class {n}" for n in range(30)]), (None, None)),
    ],
)
def test_a_cut_reply_counts_only_for_what_is_whole(reply, choices, expected):
    answer = read(reply, choices=choices, finish_reason="length")
    assert (answer.prediction, answer.confidence) == expected
    assert answer.status == ("answered" if expected[0] else "cut")


THOUGHT = [("<think>", 0.9), ("B", 0.1), ("</think>", 0.9), ("\n", 0.9)]
SAID = [("Answer", 0.3), (":", 0.9), (" B", 0.7), (".", 0.5), (" wood", 0.99)]


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [
        ("Answer: B. wood", SAID, 0.7),
        ("<think>B</think>\nAnswer: B. wood", THOUGHT + SAID, 0.7),
        ("B", [*THOUGHT, ("B", 0.7), ("<|im_end|>", 0.2)], 0.7),
        ("Answer: B", [("Answer", 0.3), (":", 0.9), ("▁B", 0.7), ("", 0.4)], 0.7),
        ("B\nAs B burns", [("B", 0.7), ("\nAs", 0.2), (" B", 0.99), (" burns", 0.2)], 0.7),
        ("It is wood.", [("It is", 0.1), (" wo", 0.7), ("od", 0.5), (".", 0.1)], 0.35),
        ("It is B. wood", [("It is", 0.1), *SAID[2:]], 0.7),
        ("B", THOUGHT, None),
        ("B", None, None),
    ],
)
def test_the_probability_is_that_of_the_answers_tokens_alone(text, tokens, expected):
    answer = read(text, "logprobs", tokens=tokens)
    assert (answer.prediction, answer.confidence) == ("wood", pytest.approx(expected))


def test_a_character_may_be_split_over_tokens():
    pieces = [b"\xc3", b"\xa9t\xc3\xa9", b"."]
    tokens = tuple(Token(piece, math.log(0.5)) for piece in pieces)
    assert read_answer([Reply("été.", tokens)], "logprobs", {}).confidence == 0.25


@pytest.mark.parametrize("logprob", [None, -9999.0, math.nan, 0.7])
def test_a_value_that_is_no_log_probability_gives_no_confidence(logprob):
    assert read_answer([Reply("B", (Token(b"B", logprob),))], "logprobs", {}).confidence is None


def test_agreement_is_the_commonest_answers_share_of_all_samples():
    free = [Reply(text) for text in ("Lyon", "Paris.", "Answer: paris", "", "<think>Paris")]
    answer = read_answer(free, "agreement", {})
    assert (answer.prediction, answer.confidence) == ("Paris", 0.4)
    chosen = [Reply(text) for text in ("B", "wood", "A", "(b)")]
    assert read_answer(chosen, "agreement", CHOICES).confidence == 0.75
    assert read_answer([Reply("")] * 3, "agreement", {}).confidence is None


def test_a_filtered_reply_is_a_refusal():
    assert read("B", finish_reason="content_filter").status == "refused"


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 111}, (9, 102)),
        ({"prompt_tokens": 0, "completion_tokens": 0}, (None, None)),
        (None, (None, None)),
    ],
)
def test_hidden_reasoning_is_counted_and_uncounted_tokens_are_not_zero(usage, expected):
    reply = reply_from(completion("B").body | {"usage": usage})
    assert (reply.input_tokens, reply.output_tokens) == expected
