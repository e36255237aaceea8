"""Answer questions, and write the answers as trials."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from tqdm import tqdm

from metasense.datasets.question import Question
from metasense.llm.head import ConfidenceHead
from metasense.llm.packing import Tokenized
from metasense.llm.scoring import score_choices
from metasense.trials.logits import top_log_odds
from metasense.trials.table import TrialTable


@torch.inference_mode()
def answer_questions(
    model: Any,
    head: ConfidenceHead | None,
    questions: list[Question],
    tokenized: list[Tokenized],
    batch_size: int,
) -> TrialTable:
    """The experts are `base_softmax`, or with a head `tuned_softmax` and `tuned_head`."""
    picks = np.empty(len(questions), dtype=int)
    softmax_odds, head_odds = np.empty((2, len(questions)))
    by_length = np.argsort([-len(question) for question in tokenized], kind="stable")
    with tqdm(total=len(questions), desc="answering", unit="question", mininterval=1) as progress:
        for start in range(0, len(questions), batch_size):
            rows = by_length[start : start + batch_size]
            scores = score_choices(model, [tokenized[row] for row in rows])
            picks[rows] = scores.picks.cpu().numpy()
            softmax_odds[rows] = top_log_odds(scores.log_likelihood.cpu().numpy())
            if head is not None:
                head_odds[rows] = head(scores.picked_states).cpu().numpy()
            progress.update(len(rows))
    systems = (
        {"base_softmax": softmax_odds}
        if head is None
        else {"tuned_softmax": softmax_odds, "tuned_head": head_odds}
    )
    frames = [_trials(name, questions, picks, odds) for name, odds in systems.items()]
    return TrialTable(pd.concat(frames, ignore_index=True))


def _trials(
    expert: str, questions: list[Question], picks: np.ndarray, log_odds: np.ndarray
) -> pd.DataFrame:
    predictions = [question.choices[pick] for question, pick in zip(questions, picks, strict=True)]
    labels = [question.choices[question.answer] for question in questions]
    return pd.DataFrame(
        {
            "item": [question.item for question in questions],
            "expert": expert,
            "confidence": expit(log_odds),
            "correct": np.array(predictions) == np.array(labels),
            "score": log_odds,
            "prediction": predictions,
            "label": labels,
            "domain": [question.source for question in questions],
            "split": [question.split for question in questions],
        }
    )
