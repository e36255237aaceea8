"""The slow half of free_answers.py: the model answers, samples and judges, in resumable pieces."""

import json
import sys
import time
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

import numpy as np
import torch
from scipy.special import logit

from metasense.datasets.data_files import DataFile
from metasense.datasets.free_form import read_natural_questions
from metasense.datasets.grading import is_right
from metasense.datasets.question import NO_CHOICE, Question
from metasense.datasets.seeds import rng_for
from metasense.hardware import choose_hardware
from metasense.llm.answer_batches import AnswerBatch
from metasense.llm.base_model import load_base_model
from metasense.llm.decoding import answer_text, greedy_drafts, sampled_drafts, write
from metasense.llm.generation import scored_drafts
from metasense.llm.packing import tokenize
from metasense.llm.response_confidence import DEFAULT_MODEL, ResponseConfidence
from metasense.llm.self_reports import judge_follow_up, judged_true
from metasense.llm.semantic_entropy import Meanings
from metasense.llm.settings import Limits
from metasense.llm.token_tree import ROOT, Branches, TokenTree
from metasense.settings import HardwareSettings

BATCH, SAMPLES = 96, 10
LIMITS = Limits(max_new_tokens=10)
HARDWARE = choose_hardware(HardwareSettings())


def questions_of(part):
    """`train` or `test` of WebQuestions, or `nq`, shuffled."""
    if part == "nq":
        questions = read_natural_questions()
    else:
        questions = []
        rows = DataFile("web_questions", part).read(["question", "answers"]).to_pylist()
        for number, row in enumerate(rows):
            text = f"{row['question'][0].upper()}{row['question'][1:].rstrip(' ?')}?"
            item = f"web_questions/{part}/{number}"
            questions.append(Question(item, part, text, [], NO_CHOICE, references=row["answers"]))
    return [questions[row] for row in rng_for(0, part).permutation(len(questions))]


def collected(part, count, progress, *, judged=False, sampled=0):
    """For each whole batch: its AnswerBatch, a record of each answer, and each step's CPU time.

    The first `sampled` questions also get samples, and their meanings.
    """
    questions, progress = questions_of(part), progress.within(part)
    for number in range(count // BATCH):
        batch = questions[number * BATCH : (number + 1) * BATCH]
        piece = progress.piece(number, partial(_answer, batch, judged))
        notes, _, answers = piece.partition(b"\n")
        records, seconds = json.loads(notes)
        if number < sampled // BATCH:
            piece = progress.within("samples").piece(number, partial(_sample, batch))
            samples, seconds["samples"] = json.loads(piece)
            records = [r | {"samples": own} for r, own in zip(records, samples, strict=True)]
            piece = progress.within("meanings").piece(number, partial(_cluster, records))
            clusters, seconds["entailment"] = json.loads(piece)
            records = [r | {"clusters": own} for r, own in zip(records, clusters, strict=True)]
        print(time.strftime("%T"), part, number, seconds, file=sys.stderr)
        yield AnswerBatch.from_bytes(answers), records, seconds


def scored_in_chat(records, progress):
    """The log odds of each one-pass method, given the answers as responses that exist."""
    judge = cache(lambda method: ResponseConfidence(method=method))

    def scored(method, batch):
        conversations = [[{"role": "user", "content": record["question"]}] for record in batch]
        scores = judge(method).score(conversations, [record["text"] for record in batch])
        return json.dumps([score.confidence for score in scores]).encode()

    log_odds = {}
    for method in ("normalised_likelihood", "p_true"):
        confidences = []
        for start in range(0, len(records), BATCH):
            compute = partial(scored, method, records[start : start + BATCH])
            confidences += json.loads(progress.within(method).piece(start, compute))
        log_odds[method] = logit(np.array(confidences))
        judge.cache_clear()
    return log_odds


@cache
def _language_model():
    return load_base_model(DEFAULT_MODEL, HARDWARE, LIMITS.max_length)


@cache
def _meanings():
    return Meanings(HARDWARE)


@contextmanager
def _timed(seconds, step):
    started = time.process_time()
    yield
    seconds[step] = round(time.process_time() - started, 2)


def _answer(questions, judged):
    """The steps of `generate`, and then P(True), on one tree of tokens."""
    model, tokenizer = _language_model()
    tokenized, tree, seconds = tokenize(questions, tokenizer, LIMITS), TokenTree(model), {}
    with _timed(seconds, "prompts"):
        prompts = tree.read([ROOT] * len(questions), [one.prompt for one in tokenized])
    with _timed(seconds, "answers"):
        drafts = greedy_drafts(prompts, LIMITS.max_new_tokens)
        write(tree, tokenizer, prompts, drafts, one_line=True)
        answered, scores = scored_drafts(tokenized, drafts, prompts, tokenizer)
    records = [_record(draft, tokenizer) for draft in drafts]
    for record, question in zip(records, questions, strict=True):
        record |= {"question": question.text, "correct": is_right(record["text"], question)}
    if judged:
        ends = Branches()
        ends.tree, ends.nodes = tree, [draft.node for draft in drafts]
        with _timed(seconds, "p_true"):
            log_odds = judged_true(ends, judge_follow_up(tokenizer, chat=False))
        records = [r | {"p_true": x} for r, x in zip(records, log_odds.tolist(), strict=True)]
    graded = [
        replace(one, answer=0 if record["correct"] else NO_CHOICE)
        for one, record in zip(answered, records, strict=True)
    ]
    texts = [[record["text"]] for record in records]
    batch = AnswerBatch(list(range(len(questions))), graded, texts, scores)
    return json.dumps([records, seconds]).encode() + b"\n" + batch.to_bytes()


def _sample(questions):
    model, tokenizer = _language_model()
    texts = [one.prompt for one in tokenize(questions, tokenizer, LIMITS)]
    tree, seconds = TokenTree(model), {}
    prompts = tree.read([ROOT] * len(texts), texts)
    with _timed(seconds, "samples"):
        limits = [LIMITS.max_new_tokens] * len(texts)
        drafts = sampled_drafts(prompts, limits, SAMPLES, seeds=[[0, *text] for text in texts])
        write(tree, tokenizer, prompts, drafts, one_line=True)
    samples = [[] for _ in texts]
    for draft in drafts:
        samples[draft.prompt].append(_record(draft, tokenizer))
    return json.dumps([samples, seconds["samples"]]).encode()


def _record(draft, tokenizer):
    """The statistics include those of the token that ended the answer, unless it was cut."""
    statistics = torch.stack(draft.statistics + ([] if draft.is_cut else [draft.ending]))
    log_probs, _, entropies = statistics.T.tolist()
    text = answer_text(tokenizer, draft.tokens)
    return {"text": text, "log_probs": log_probs, "entropies": entropies, "is_cut": draft.is_cut}


def _cluster(records):
    """The meaning of each answer, and then of its samples."""
    meanings, seconds = _meanings(), {}
    with _timed(seconds, "entailment"):
        clusters = [
            meanings.clusters(r["question"], [r["text"], *(s["text"] for s in r["samples"])])
            for r in records
        ]
    return json.dumps([clusters, seconds["entailment"]]).encode()
