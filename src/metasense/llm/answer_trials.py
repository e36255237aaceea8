"""Answer questions, and write the answers as trials: an expert for each source of confidence."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd
import torch

from metasense.datasets.question import Question
from metasense.llm.answer_batches import AnswerBatch, serialised_batches
from metasense.llm.choice_scores import ScoringRule
from metasense.llm.grading import trial_row
from metasense.llm.heads import ConfidenceHead, Verifier
from metasense.llm.learning_curve import CurvePoint
from metasense.llm.self_reports import self_reports
from metasense.llm.settings import Limits
from metasense.progress import UNKEPT, Progress
from metasense.trials.stored import StoredTrials

# These keep log odds finite.
_LEAST_RIVAL_PROBABILITY = 1e-9
_ATTENTION_MARGIN = 1e-6


class _RatedPicks(NamedTuple):
    expert: str
    picks: torch.Tensor  # a choice for each question
    log_odds: torch.Tensor  # that the pick is right


@torch.no_grad()
def answer_questions(
    name: str,
    model: Any,
    tokenizer: Any,
    head: ConfidenceHead | None,
    questions: list[Question],
    rule: ScoringRule,
    limits: Limits,
    *,
    head_name: str | None = None,
    prompted: bool = False,
    curve: Sequence[CurvePoint] = (),
    progress: Progress = UNKEPT,
) -> StoredTrials:
    """Experts' names start with `name`, or the head's with `head_name`.

    With `prompted`, the model is also asked how sure it is. Each point of `curve` adds two
    experts, whose names end in its number of labels.
    """

    def rated_picks(batch: AnswerBatch) -> Iterator[_RatedPicks]:
        yield from _rated_by_model(name, batch, rule)
        if head is not None:
            yield from _rated_by_head(head_name or name, head, batch, rule)
        picks = batch.scores.picks(rule)
        for point in () if batch.free.any() else curve:
            of_head, of_platt = point.log_odds(batch.scores, rule)
            yield _RatedPicks(f"{head_name or name}_head_{point.n_labels}", picks, of_head)
            yield _RatedPicks(f"{name}_platt_{point.n_labels}", picks, of_platt)
        if batch.cache is not None:
            judged, stated = self_reports(model, tokenizer, batch.cache, picks)
            yield _RatedPicks("prompted_judged", picks, judged)
            yield _RatedPicks("prompted_stated", picks, stated)

    def trials_as_json(batch: AnswerBatch) -> bytes:
        trials = []
        for expert, picks, log_odds in rated_picks(batch):
            answers = zip(batch.rows, picks.tolist(), log_odds.tolist(), strict=True)
            for place, (row, pick, score) in enumerate(answers):
                correct = pick == batch.questions[place].answer
                trial = trial_row(questions[row], batch.texts[place][pick], correct)
                if expert == f"{name}_softmax":
                    trial |= _likelihoods(batch, place, pick, rule)
                trials.append(trial | {"expert": expert, "score": score, "row": row})
        return json.dumps(trials).encode()

    pieces = serialised_batches(
        model, tokenizer, questions, limits, trials_as_json, progress, keep_cache=prompted
    )
    frame = pd.DataFrame([trial for piece in pieces for trial in json.loads(piece)])
    frame = frame.sort_values("row", kind="stable", ignore_index=True).drop(columns="row")
    confidence = torch.tensor(frame["score"].to_numpy()).sigmoid().numpy()
    return StoredTrials(frame.assign(confidence=confidence))


def _rated_by_model(name: str, batch: AnswerBatch, rule: ScoringRule) -> Iterator[_RatedPicks]:
    picks = batch.scores.picks(rule).cpu()
    picked = torch.arange(len(picks)), picks
    # MPS has no float64.
    log_likelihood = batch.scores.log_likelihood(rule).cpu().double()
    if batch.free.all():
        # A free answer's rivals are all else that the model might have written.
        of_all_else = -log_likelihood[:, 0].expm1()
        of_rivals = of_all_else.clamp(min=_LEAST_RIVAL_PROBABILITY).log()
    else:
        of_rivals = log_likelihood.scatter(1, picks[:, None], -torch.inf).logsumexp(dim=1)
    yield _RatedPicks(f"{name}_softmax", picks, log_likelihood[picked] - of_rivals)

    signals = batch.scores.named_signals
    focus = signals.attention_focus.logit(_ATTENTION_MARGIN)
    consensus = signals.attention_consensus.logit(_ATTENTION_MARGIN)
    yield _RatedPicks(f"{name}_attention", picks, focus[picked])
    yield _RatedPicks(f"{name}_consensus", picks, consensus[picked])


def _rated_by_head(
    name: str, head: ConfidenceHead, batch: AnswerBatch, rule: ScoringRule
) -> Iterator[_RatedPicks]:
    if not head.has_seen(free=batch.questions[0].free):
        return
    log_odds = head(batch.scores, batch.free)
    picks = batch.scores.picks(rule)
    yield _RatedPicks(f"{name}_head", picks, log_odds[torch.arange(len(picks)), picks])
    if isinstance(head, Verifier):
        best = log_odds.masked_fill(~batch.scores.present, -torch.inf).max(dim=1)
        yield _RatedPicks(f"{name}_reranked", best.indices, best.values)


def _likelihoods(batch: AnswerBatch, place: int, pick: int, rule: ScoringRule) -> dict[str, Any]:
    """What temperature scaling and conformal sets need of every choice."""
    scores = batch.scores
    present = scores.present[place]
    return {
        "log_likelihoods": scores.summed[place, present].tolist(),
        "n_tokens": scores.n_tokens[place, present].tolist(),
        "n_characters": scores.n_characters[place, present].tolist(),
        "rule": rule,
        "picked_choice": pick,
        "right_choice": batch.questions[place].answer,
    }
