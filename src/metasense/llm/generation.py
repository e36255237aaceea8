"""Write an answer greedily, and gather its scores on the way."""

from dataclasses import replace
from typing import Any

import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from metasense.hardware import memory_advice
from metasense.llm.activations import record_activations
from metasense.llm.choice_scores import ChoiceScores, pool_tokens, token_statistics
from metasense.llm.packing import FIRST_CHOICE, PADDING, PROMPT, KeyValueCache, Tokenized
from metasense.llm.scoring import SMALLER_BATCH

_EVERY_ROW = slice(None)


@torch.no_grad()
@memory_advice("writing answers", SMALLER_BATCH)
def generate(
    model: Any,
    tokenizer: Any,
    questions: list[Tokenized],
    max_new_tokens: int,
    keep: KeyValueCache | None = None,
) -> tuple[list[Tokenized], ChoiceScores]:
    """Each question with the model's answer as its one choice. An answer ends with its line.

    An empty `keep` is filled with what the model read, for follow-up questions.
    """
    cache = DynamicCache() if keep is None else keep.cache
    prompts, in_prompt = _left_padded(questions, model.device)
    visible = in_prompt
    writer = _GreedyWriter(model, tokenizer, len(questions))
    statistics, attention, states = [], [], []
    with record_activations(model) as activations:
        logits = _next_logits(model, prompts, visible, cache)
        for step in range(max_new_tokens):
            tokens = writer.write(logits, step)
            if writer.longest == step:
                break
            statistics.append(token_statistics(logits, tokens))
            visible = functional.pad(visible, (0, 1), value=True)
            logits = _next_logits(model, tokens[:, None], visible, cache)
            attention.append(
                activations.focus_and_consensus(_EVERY_ROW, [-1], visible[:, None])[:, 0]
            )
            states.append(activations.states_at(_EVERY_ROW, -1))

    answered = [
        replace(question, choices=[answer], characters=(len(answer_text(tokenizer, answer)),))
        for question, answer in zip(questions, writer.answers, strict=True)
    ]
    # A row goes on after its answer has ended, until the batch's longest one has.
    lengths = torch.tensor([len(answer) for answer in writer.answers], device=model.device)
    in_answer = torch.arange(writer.longest, device=model.device) < lengths[:, None]
    if keep is not None:
        prompt_blocks = torch.where(in_prompt, PROMPT, PADDING)
        answer_blocks = torch.where(in_answer, FIRST_CHOICE, PADDING)
        keep.blocks = torch.cat([prompt_blocks, answer_blocks], dim=1)
    scores = pool_tokens(
        answered,
        torch.stack(statistics, dim=1)[in_answer],
        torch.stack(attention, dim=1)[in_answer],
        torch.stack(states, dim=1)[in_answer],
    )
    return answered, scores


def answer_text(tokenizer: Any, tokens: list[int]) -> str:
    return tokenizer.decode(tokens, skip_special_tokens=True).strip()


class _GreedyWriter:
    """The answers of a batch, as they grow."""

    def __init__(self, model: Any, tokenizer: Any, n_questions: int) -> None:
        self.answers: list[list[int]] = [[] for _ in range(n_questions)]
        self._tokenizer = tokenizer
        configured = model.generation_config.eos_token_id
        if not isinstance(configured, list):
            configured = [configured]
        self._end_tokens = list({tokenizer.eos_token_id, *configured} - {None})

    @property
    def longest(self) -> int:
        return max(len(answer) for answer in self.answers)

    def write(self, logits: torch.Tensor, step: int) -> torch.Tensor:
        """Each row's likeliest token, which joins its answer unless that has ended or ends here."""
        # Without its chat template, a chat model often ends before it has said anything.
        blank = [not answer_text(self._tokenizer, answer) for answer in self.answers]
        allowed = logits.clone()
        allowed[torch.tensor(blank).nonzero(), self._end_tokens] = -torch.inf
        tokens = allowed.argmax(dim=-1)
        for answer, token, is_blank in zip(self.answers, tokens.tolist(), blank, strict=True):
            has_ended = len(answer) < step
            is_ending = token in self._end_tokens or "\n" in self._tokenizer.decode([token])
            if not has_ended and (is_blank or not is_ending):
                answer.append(token)
        return tokens


def _left_padded(
    questions: list[Tokenized], device: torch.device
) -> tuple[torch.Tensor, torch.Tensor]:
    """The prompts, and a mask made from their lengths, since the pad token may be a real one."""
    prompts = [torch.tensor(question.prompt, device=device) for question in questions]
    masks = [torch.ones_like(prompt, dtype=torch.bool) for prompt in prompts]
    return (
        pad_sequence(prompts, batch_first=True, padding_side="left"),
        pad_sequence(masks, batch_first=True, padding_side="left"),
    )


def _next_logits(
    model: Any, tokens: torch.Tensor, visible: torch.Tensor, cache: Any
) -> torch.Tensor:
    """Have the model read `tokens`. `visible` covers them and all that is in the cache."""
    positions = (visible.cumsum(dim=1) - 1).clamp(min=0)
    output = model(
        tokens,
        attention_mask=visible,
        position_ids=positions[:, -tokens.shape[1] :],
        cache=cache,
        use_cache=True,
        logits_to_keep=1,
    )
    return output.logits[:, -1]
