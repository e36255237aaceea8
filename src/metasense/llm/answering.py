"""Answer questions, and write the answers as trials: an expert for each source of confidence."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import torch

from metasense.datasets.question import Question
from metasense.llm.grading import trial
from metasense.llm.head import Head, Verifier
from metasense.llm.own_answers import Answered, own_answers
from metasense.llm.prompting import self_reports
from metasense.llm.scores import Rule
from metasense.llm.settings import Limits
from metasense.trials.table import TrialTable


@torch.no_grad()
def answer_questions(
    name: str,
    model: Any,
    tokenizer: Any,
    head: Head | None,
    questions: list[Question],
    rule: Rule,
    limits: Limits,
) -> TrialTable:
    """Under the name `base`, the head is the frozen one and the model is prompted as well."""
    rows = []
    for batch in own_answers(model, tokenizer, questions, limits, cached=name == "base"):
        for expert, picks, log_odds in _confidences(name, model, tokenizer, head, batch, rule):
            for place, (pick, score) in enumerate(
                zip(picks.tolist(), log_odds.tolist(), strict=True)
            ):
                question = questions[batch.rows[place]]
                given = trial(
                    question, batch.texts[place][pick], pick == batch.questions[place].answer
                )
                extra = (
                    _likelihoods(batch, place, pick, rule) if expert.endswith("_softmax") else {}
                )
                rows.append(
                    given | extra | {"expert": expert, "score": score, "row": batch.rows[place]}
                )
    frame = pd.DataFrame(rows).sort_values("row", kind="stable").drop(columns="row")
    # A head has nothing to say of a form of question that it never saw.
    frame = frame.dropna(subset="score").reset_index(drop=True)
    return TrialTable(
        frame.assign(confidence=torch.tensor(frame["score"].to_numpy()).sigmoid().numpy())
    )


def _confidences(
    name: str, model: Any, tokenizer: Any, head: Head | None, batch: Answered, rule: Rule
) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    scores, picks = batch.scores, batch.scores.picks(rule)
    picked = torch.arange(len(picks)), picks
    likelihood = scores.log_likelihood(rule).double()
    # A free answer's rivals are all else that the model might have written.
    rivals = (-likelihood[:, 0].expm1()).clamp(min=1e-9).log()
    if not batch.free.all():
        rivals = likelihood.scatter(1, picks[:, None], -torch.inf).logsumexp(dim=1)
    yield f"{name}_softmax", picks, likelihood[picked] - rivals
    focus, consensus = scores.signals[picked][:, -2:].logit(1e-6).T
    yield f"{name}_attention", picks, focus
    yield f"{name}_consensus", picks, consensus
    if head is not None:
        log_odds, of_head = head(scores, batch.free), "frozen" if name == "base" else name
        yield f"{of_head}_head", picks, log_odds[picked]
        if isinstance(head, Verifier):
            best = log_odds.masked_fill(~scores.present, -torch.inf).max(dim=1)
            yield f"{of_head}_reranked", best.indices, best.values
    if batch.cache is not None:
        judged, stated = self_reports(model, tokenizer, batch.questions, picks, batch.cache)
        yield "prompted_judged", picks, judged
        yield "prompted_stated", picks, stated


def _likelihoods(batch: Answered, place: int, pick: int, rule: Rule) -> dict[str, Any]:
    """What temperature scaling and conformal sets need of every choice."""
    scores, present = batch.scores, batch.scores.present[place]
    return {
        "log_likelihoods": scores.summed[place, present].tolist(),
        "n_tokens": scores.n_tokens[place, present].tolist(),
        "n_characters": scores.n_characters[place, present].tolist(),
        "rule": rule,
        "picked_choice": pick,
        "right_choice": batch.questions[place].answer,
    }
