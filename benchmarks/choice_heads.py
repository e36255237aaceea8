"""Our head on frozen SmolLM2-135M and ARC: with the key removed, and beside Platt scaling and 1/K.

Give it a folder to work in. It resumes from what is there. The questions are drawn from the `cpu`
profile's, and the data sets come from METASENSE_DATA_DIR.
"""

import json
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit, logit

from metasense.datasets.question_splits import build_questions
from metasense.datasets.seeds import rng_for
from metasense.files import PACKAGE
from metasense.hardware import choose_hardware
from metasense.llm.answer_batches import answer_batches
from metasense.llm.assistant import NONE_RIGHT
from metasense.llm.base_model import hidden_size_of, load_base_model
from metasense.llm.head_fit import GradedAnswers, calibrate, fit_verifier
from metasense.llm.heads import VerifierInputs
from metasense.llm.learning_curve import fit_curve
from metasense.llm.own_answers import highest_confidence, own_answers
from metasense.llm.settings import PLAIN
from metasense.measures.sample import Sample
from metasense.measures.table import measures_named
from metasense.pipeline.params_file import load_params
from metasense.progress import Progress
from metasense.stats.bootstrap import mean_interval

COUNTS = {"validation": 500, "train": 2000, "test": 1000}
CURVE_DRAWS, OWN_ANSWERS_AT_ONCE = 3, 100
(AUROC,) = measures_named(["auroc"])


def drawn(questions, split):
    pool = [q for q in questions if q.split == split and q.choices]
    if split == "test":
        pool = [q for q in pool if q.source.startswith("arc")]
    return [pool[row] for row in rng_for(0, split).permutation(len(pool))[: COUNTS[split]]]


def shown(values):
    lower, upper = mean_interval(np.asarray(values, float), 0)
    return f"{np.mean(values):.4f} [{lower:.4f}, {upper:.4f}]"


def without(scores, removed):
    """A choice scores as it would alone, so removing one changes no other's scores."""
    present = scores.present.scatter(1, removed[:, None], False)
    return replace(scores, present=present, signals=scores.signals * present[..., None])


def stated(head, rule, batch, scores, own, none_right):
    """The confidence that `ask` states in each likeliest choice, and whether that is right."""
    picks = scores.picks(rule)
    confidence = head(scores, batch.free).gather(1, picks[:, None])[:, 0].sigmoid()
    if none_right:
        left = [
            np.compress(kept[: len(texts)], texts)
            for kept, texts in zip(scores.present.numpy(), batch.texts, strict=True)
        ]
        highest = [
            highest_confidence(c, *own[row]) for c, row in zip(left, batch.rows, strict=True)
        ]
        confidence *= head.any_right(VerifierInputs.of(scores), none_right)
        confidence = confidence.minimum(torch.tensor(highest))
    return torch.stack([confidence, picks == keys_of(batch)])


def keys_of(batch):
    return torch.tensor([question.answer for question in batch.questions])


def key_removed(head, rule, test, own):
    def over_batches(change, none_right):
        parts = [stated(head, rule, batch, change(batch), own, none_right) for batch in test]
        return torch.cat(parts, dim=1).double().numpy()

    closed, correct = over_batches(lambda batch: batch.scores, 0)
    for none_right in (0, NONE_RIGHT, 0.3, 0.5):
        intact, _ = over_batches(lambda batch: batch.scores, none_right)
        removed, _ = over_batches(lambda batch: without(batch.scores, keys_of(batch)), none_right)
        rise = (intact - correct) ** 2 - (closed - correct) ** 2
        print(f"none_right {none_right}: without the key {shown(removed)}; Brier up {shown(rise)}")
    return closed, correct


def learning_curve(train, rule, test, correct, hidden_size):
    """Each question's squared error is a mean over the draws of labels."""
    errors = {}
    for seed in range(CURVE_DRAWS):
        for point in fit_curve(train, rule, hidden_size, seed):
            pairs = [torch.stack(point.log_odds(batch.scores, rule)) for batch in test]
            confidence = expit(torch.cat(pairs, dim=1).numpy())
            errors.setdefault(point.n_labels, []).append((confidence - correct) ** 2)
    for n_labels, draws in errors.items():
        head, platt = np.mean(draws, axis=0)
        gap = shown(head - platt)
        print(f"{n_labels} labels: head {head.mean():.4f}, Platt {platt.mean():.4f}, gap {gap}")


def main():
    progress = Progress(Path(sys.argv[1]))
    params = load_params(PACKAGE / "profiles/cpu.yaml")
    limits, questions = params.llm.limits, build_questions(params.questions)
    hardware = choose_hardware(params.hardware)
    model, tokenizer = load_base_model(params.llm.models["smollm2"], hardware, limits.max_length)
    parts = {split: drawn(questions, split) for split in COUNTS}
    validation, train, test = (
        list(answer_batches(model, tokenizer, part, limits, progress.within(split)))
        for split, part in parts.items()
    )

    def written(start):
        batch = parts["test"][start : start + OWN_ANSWERS_AT_ONCE]
        return json.dumps(own_answers(model, tokenizer, batch, limits, PLAIN)).encode()

    own = []
    for start in range(0, COUNTS["test"], OWN_ANSWERS_AT_ONCE):
        own += json.loads(progress.within("own").piece(start, partial(written, start)))

    validation, train = GradedAnswers.of(validation), GradedAnswers.of(train)
    head, rule = fit_verifier(train, validation, hidden_size_of(model)), validation.best_rule()
    calibrate(head, validation, rule)
    confidence, correct = key_removed(head, rule, test, own)
    answers = GradedAnswers.of(test)
    one_in_k = 1 / answers.inputs.present.sum(dim=1).numpy()
    systems = {"head": confidence, "1/K": one_in_k, "their mean": (confidence + one_in_k) / 2}
    print(f"Accuracy {correct.mean():.3f}")
    for name, values in systems.items():
        auroc = AUROC(Sample(values, logit(values), correct.astype(bool)))
        print(f"{name}: Brier {shown((values - correct) ** 2)}, AUROC {auroc:.3f}")
    unfamiliar = head.familiarity.is_unfamiliar(answers.prompt_states, free=False)
    print(f"Flagged as unfamiliar: {unfamiliar.float().mean():.1%}")
    learning_curve(train, rule, test, correct, hidden_size_of(model))


if __name__ == "__main__":
    main()
