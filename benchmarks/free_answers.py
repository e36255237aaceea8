"""Confidence in SmolLM2-1.7B-Instruct's free answers: our head, and the methods without labels.

Give it a folder to work in. It resumes from what is there. WebQuestions and Natural Questions come
from METASENSE_DATA_DIR. It writes `answers.json` there for free_answers_polygraph.py, and reports
that script's estimators too once they have been computed.
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from free_answers_collect import BATCH, collected, scored_in_chat
from scipy.special import expit, logit

from metasense.datasets.grading import normalised
from metasense.files import write_json
from metasense.llm.head_fit import VALIDATION_SHARE, GradedAnswers, calibrate, fit_verifier
from metasense.llm.recalibration import recalibration
from metasense.llm.semantic_entropy import semantic_confidence, semantic_entropy
from metasense.llm.study.comparison import SystemComparison
from metasense.measures.sample import Sample
from metasense.measures.table import measures_named
from metasense.progress import Progress

LABELS, DRAWS = 50, 200
MEASURES = measures_named(["auroc", "brier", "ece"], bins=15)


@dataclass
class Part:
    answers: GradedAnswers
    records: list
    seconds: pd.DataFrame  # by batch and step

    @classmethod
    def of(cls, *arguments, **options):
        batches, records, seconds = zip(*collected(*arguments, **options), strict=True)
        flat = [record for of_batch in records for record in of_batch]
        return cls(GradedAnswers.of(batches), flat, pd.DataFrame(seconds))

    def first(self, count):
        return Part(self.answers.rows(torch.arange(count)), self.records[:count], self.seconds)

    @property
    def correct(self):
        return self.answers.correct("sum").numpy()


def fitted_head(answers):
    """As `metasense train --head-only` fits it."""
    held_out = torch.arange(len(answers.free)) < VALIDATION_SHARE * len(answers.free)
    hidden_size = answers.prompt_states.shape[-1]
    head = fit_verifier(answers.rows(~held_out), answers.rows(held_out), hidden_size)
    calibrate(head, answers.rows(held_out), "sum")
    return head


def without_states(answers):
    blind = answers.rows(answers.free)
    blind.inputs.states.zero_()
    return blind


def head_log_odds(head, answers):
    slope, intercept = head.platt[1]
    return (slope * head.free_log_odds(answers.inputs) + intercept).double().numpy()


def label_free_log_odds(part):
    """Those that ResponseConfidence offers, and other scores from the same pass or samples."""
    signals = part.answers.inputs.signals[:, 0].sinh().double().numpy()
    summed, per_token, per_character, lowest, first, _, entropy = signals.T[:7]
    log_probs = {
        "likelihood": summed,
        "normalised_likelihood": per_character,
        "likelihood per token": per_token,
        "least likely token": lowest,
        "first token": first,
        "mean token entropy": -entropy,
    }
    scores = {name: logit(np.exp(values).clip(max=1 - 1e-9)) for name, values in log_probs.items()}
    if "p_true" in part.records[0]:
        scores["p_true"] = np.array([record["p_true"] for record in part.records])
    if "samples" in part.records[-1]:
        meanings = [record["clusters"] for record in part.records]
        wordings = [
            [normalised(answer["text"]) for answer in (record, *record["samples"])]
            for record in part.records
        ]
        for name, clusters in {
            "semantic_entropy": meanings,
            "the same by wording": wordings,
        }.items():
            scores[name] = logit([semantic_confidence(own, rest) for own, *rest in clusters])
        scores["the entropy alone"] = -np.array([semantic_entropy(own[1:]) for own in meanings])
    return scores


def compare(title, scores, correct):
    samples = {name: Sample(expit(odds), odds, correct) for name, odds in scores.items()}
    comparison = SystemComparison.of(samples, MEASURES, [0])
    gaps = comparison.differences("head").query("metric == 'auroc'")
    table = pd.concat([comparison.values(), gaps.assign(metric="auroc minus the head's")])
    table["cell"] = [f"{r.value:.3f} [{r.lower:.3f}, {r.upper:.3f}]" for r in table.itertuples()]
    table = table.pivot(index="system", columns="metric", values="cell").loc[list(scores)]
    table["mean"] = [f"{sample.confidence.mean():.3f}" for sample in samples.values()]
    # These are no probabilities, so only their order counts.
    table.loc[table.index.str.match("lm-polygraph|the entropy alone"), ["brier", "ece", "mean"]] = (
        ""
    )
    print(f"\n{title}: {len(correct)} questions, {correct.mean():.1%} right\n{table.to_string()}")


def recalibrated(scores, correct):
    """Mean figures on the other questions, over random draws of the labelled ones."""
    rows = []
    for name, odds in scores.items():
        rng = np.random.default_rng(0)
        for _ in range(DRAWS):
            labelled, rest = np.split(rng.permutation(len(correct)), [LABELS])
            platt = recalibration(odds[labelled], correct[labelled], from_head=name == "head")
            after = platt.log_odds(odds[rest])
            sample = Sample(expit(after), after, correct[rest])
            rows.append({"system": name} | {measure.name: measure(sample) for measure in MEASURES})
    by_system = pd.DataFrame(rows).groupby("system", sort=False)[["brier", "ece"]]
    summary = by_system.describe(percentiles=[0.05, 0.95]).loc[
        :, (slice(None), ["mean", "5%", "95%"])
    ]
    print(f"After {LABELS} labels:\n{summary.round(3).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, count in {"train": 1152, "test": 672, "sampled": 672, "nq": 384, "chat": 288}.items():
        parser.add_argument(f"--{name}", type=int, default=count, help=f"a multiple of {BATCH}")
    arguments = parser.parse_args()
    progress = Progress(arguments.folder)
    train = Part.of("train", arguments.train, progress)
    test = Part.of("test", arguments.test, progress, judged=True, sampled=arguments.sampled)
    parts = {"WebQuestions": test}
    if 0 < arguments.sampled < arguments.test:
        parts["WebQuestions with samples"] = test.first(arguments.sampled)
    if arguments.nq:
        count = arguments.nq
        parts["Natural Questions"] = Part.of("nq", count, progress, judged=True, sampled=count)
    write_json(arguments.folder / "answers.json", test.records[: arguments.sampled])

    head, of_signals = fitted_head(train.answers), fitted_head(without_states(train.answers))
    for title, part in parts.items():
        scores = {
            "head": head_log_odds(head, part.answers),
            "head without states": head_log_odds(of_signals, without_states(part.answers)),
            **label_free_log_odds(part),
        }
        if "semantic_entropy" in scores and (file := arguments.folder / "polygraph.json").exists():
            for name, uncertainty in json.loads(file.read_bytes()).items():
                if len(uncertainty) < len(part.records):
                    continue  # it was computed before the later samples were drawn
                scores[f"lm-polygraph {name}"] = -np.array(uncertainty[: len(part.records)])
        compare(title, scores, part.correct)
        offered = ("head", "normalised_likelihood", "likelihood", "p_true", "semantic_entropy")
        recalibrated({name: scores[name] for name in offered if name in scores}, part.correct)
        unfamiliar = head.familiarity.is_unfamiliar(part.answers.prompt_states, free=True)
        print(f"Flagged as unfamiliar: {unfamiliar.float().mean():.1%}")
        print("CPU seconds a question:", (part.seconds.mean() / BATCH).round(3).to_dict())
    if arguments.chat:
        scores = scored_in_chat(test.records[: arguments.chat], progress)
        scores["head"] = head_log_odds(head, test.answers)[: arguments.chat]
        compare("The same answers as chat responses", scores, test.correct[: arguments.chat])


if __name__ == "__main__":
    main()
