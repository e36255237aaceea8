"""Our head and Platt scaling, each fitted on the same few labels, for questions with choices."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import get_args

import torch

from metasense.arrays import Floats
from metasense.calibration.scaled_softmax import BestPlatt, pick_log_odds
from metasense.files import write_json
from metasense.llm.choice_scores import ChoiceScores, ScoringRule
from metasense.llm.head_fit import VALIDATION_SHARE, GradedAnswers, calibrate, fit_verifier
from metasense.llm.heads import Verifier, load_verifier, save_head

LABEL_COUNTS = (250, 500, 1000, 2000)
_PLATT_FILE = "curve.json"


@dataclass(frozen=True)
class CurvePoint:
    n_labels: int
    head: Verifier
    platt: BestPlatt

    def log_odds(
        self, scores: ChoiceScores, rule: ScoringRule
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The head's and Platt scaling's, that the likeliest choice is right."""
        picks = scores.picks(rule)
        none_free = torch.zeros_like(picks, dtype=torch.bool)
        of_head = self.head.to(picks.device)(scores, none_free).gather(1, picks[:, None])[:, 0]
        likelihoods = [scores.log_likelihood(other) for other in get_args(ScoringRule)]
        return of_head, torch.from_numpy(self.platt.log_odds(_candidates(likelihoods, picks)))


def fit_curve(
    train: GradedAnswers, rule: ScoringRule, hidden_size: int, seed: int = 0
) -> Iterator[CurvePoint]:
    """A point for each count that the training answers reach. Each has the labels of the last.

    The head spends a share of its labels on choosing its penalty and on its own calibration.
    """
    train = train.of_form(free=False)
    order = torch.randperm(len(train.answers), generator=torch.Generator().manual_seed(seed))
    for n_labels in (count for count in LABEL_COUNTS if count <= len(order)):
        labelled = train.rows(order[:n_labels])
        held_out = torch.arange(n_labels) < VALIDATION_SHARE * n_labels
        head = fit_verifier(labelled.rows(~held_out), labelled.rows(held_out), hidden_size)
        calibrate(head, labelled.rows(held_out), rule)
        candidates = _candidates(list(labelled.log_likelihoods.values()), labelled.picks[rule])
        yield CurvePoint(n_labels, head, BestPlatt.fit(candidates, labelled.correct(rule).numpy()))


def save_curve(curve: list[CurvePoint], folder: Path) -> None:
    write_json(folder / _PLATT_FILE, {str(point.n_labels): asdict(point.platt) for point in curve})
    for point in curve:
        save_head(point.head, _head_file(folder, point.n_labels))


def load_curve(folder: Path, hidden_size: int) -> Iterator[CurvePoint]:
    """An earlier release saved none."""
    if (folder / _PLATT_FILE).exists():
        for count, fields in json.loads((folder / _PLATT_FILE).read_bytes()).items():
            head = load_verifier(_head_file(folder, int(count)), hidden_size)
            yield CurvePoint(int(count), head, BestPlatt(**fields))


def _head_file(folder: Path, n_labels: int) -> Path:
    return folder / f"head_{n_labels}.safetensors"


def _candidates(log_likelihoods: list[torch.Tensor], picks: torch.Tensor) -> list[Floats]:
    """The picks' log odds under each scoring rule."""
    tables = [of_rule.cpu().double().numpy() for of_rule in log_likelihoods]
    return [pick_log_odds(table, picks.cpu().numpy()) for table in tables]
