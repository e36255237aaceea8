"""The log-likelihood of each choice, and the hidden state at its end."""

from dataclasses import dataclass
from typing import Any

import torch

from metasense.llm.packing import Tokenized, pack


@dataclass(frozen=True)
class Scores:
    log_likelihood: torch.Tensor  # (questions, choices); -inf past a question's last choice
    end_states: torch.Tensor  # (questions, choices, hidden size)

    @property
    def picks(self) -> torch.Tensor:
        return self.log_likelihood.argmax(dim=1)

    @property
    def picked_states(self) -> torch.Tensor:
        return self.end_states[torch.arange(len(self.picks)), self.picks].float()


def score_choices(model: Any, questions: list[Tokenized]) -> Scores:
    batch = pack(questions, model.device)
    states = []

    # Narrowing the output layer's input, and not calling that layer ourselves, saves the
    # prompt's logits and keeps whatever an architecture does to logits afterwards.
    def keep_answer_positions(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        states.append(inputs[0])
        return inputs[0][batch.question_of, batch.predicted_at][None]

    with model.get_output_embeddings().register_forward_pre_hook(keep_answer_positions):
        logits = model(
            input_ids=batch.tokens,
            position_ids=batch.positions,
            attention_mask=batch.attention_mask(model.dtype),
            use_cache=False,
        ).logits[0]
    of_token = -torch.nn.functional.cross_entropy(logits.float(), batch.targets, reduction="none")
    summed = of_token.new_zeros(batch.ends.shape).index_put(
        (batch.question_of, batch.choice_of), of_token, accumulate=True
    )
    rows = torch.arange(len(questions), device=model.device)[:, None]
    return Scores(summed.masked_fill(batch.ends < 0, -torch.inf), states[0][rows, batch.ends])
