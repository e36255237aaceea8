"""Ask a model to judge its own answer, and to state a confidence."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from metasense.hardware import memory_advice
from metasense.llm.choice_scores import check_finite
from metasense.llm.packing import (
    FIRST_CHOICE,
    PROMPT,
    KeyValueCache,
    additive_mask,
    common_prefix_length,
)
from metasense.llm.prompts import rendered
from metasense.llm.scoring import SMALLER_BATCH
from metasense.llm.token_tree import Branches

_JUDGE_PROMPT = "\nIs that answer correct? Yes or No:"
_STATE_PROMPT = "\nMy confidence from 0 to 9:"
_JUDGE_TURN = "Is that answer correct? Reply Yes or No."
_ANY_ANSWER = "[the answer]"
_N_DIGITS = 10


@dataclass(frozen=True)
class FollowUp:
    tokens: list[int]
    replies: list[int]  # the token that tells each possible reply from the others

    @classmethod
    def of(cls, tokenizer: Any, prompt: str, replies: list[str], gap: str = " ") -> Self:
        texts = [f"{prompt}{gap}{reply}" for reply in replies]
        replied = tokenizer(texts, add_special_tokens=False).input_ids
        length = min(common_prefix_length(replied[0], tokens) for tokens in replied[1:])
        return cls(replied[0][:length], [tokens[length] for tokens in replied])


def judge_follow_up(tokenizer: Any, *, chat: bool) -> FollowUp:
    """A turn of its own that asks whether an answer is right. The replies are No and Yes."""
    turns = [("user", "?"), ("assistant", _ANY_ANSWER), ("user", _JUDGE_TURN)]
    whole = rendered(
        [{"role": role, "content": text} for role, text in turns], tokenizer, chat=chat
    )
    return FollowUp.of(
        tokenizer, whole.rpartition(_ANY_ANSWER)[2], ["No", "Yes"], gap="" if chat else " "
    )


@memory_advice("asking the model how sure it is", SMALLER_BATCH)
def self_reports(
    model: Any, tokenizer: Any, read: KeyValueCache | Branches, picks: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Log odds of Yes, and those of the mean stated digit, both from one forward pass.

    `read` is from scoring or writing the answers.
    """
    judge = FollowUp.of(tokenizer, _JUDGE_PROMPT, ["No", "Yes"])
    state = FollowUp.of(tokenizer, _STATE_PROMPT, [str(digit) for digit in range(_N_DIGITS)])
    if isinstance(read, Branches):
        logits = _after_written_answers(read, judge, state)
    else:
        logits = _after_choices(model, read, picks, judge, state)
    after_judge, after_state = logits.float().unbind(dim=1)
    no, yes = after_judge[:, judge.replies].T
    # A digit stands for the middle of its tenth, so 0 is 5% and 9 is 95%.
    digit_values = (torch.arange(_N_DIGITS, device=model.device) + 0.5) / _N_DIGITS
    stated = after_state[:, state.replies].softmax(dim=1) @ digit_values
    check_finite(yes - no, stated)
    return yes - no, stated.logit()


def judged_true(answers: Branches, judge: FollowUp) -> torch.Tensor:
    """P(True), as the log odds of Yes against No."""
    logits = answers.tree.read(answers.nodes, [judge.tokens] * len(answers.nodes)).logits
    no, yes = logits[:, judge.replies].float().T
    check_finite(yes - no)
    return yes - no


def _after_written_answers(read: Branches, judge: FollowUp, state: FollowUp) -> torch.Tensor:
    """The logits after each follow-up: (questions, 2, vocabulary)."""
    parents = [node for node in read.nodes for _ in (judge, state)]
    texts = [judge.tokens, state.tokens] * len(read.nodes)
    return read.tree.read(parents, texts).logits.unflatten(0, (-1, 2))


def _after_choices(
    model: Any, read: KeyValueCache, picks: torch.Tensor, judge: FollowUp, state: FollowUp
) -> torch.Tensor:
    both = judge.tokens + state.tokens
    last_tokens = [len(judge.tokens) - 1, len(both) - 1]
    visible = _visible(read.blocks, picks, [judge, state])
    return model(
        input_ids=torch.tensor([both] * len(picks), device=model.device),
        position_ids=visible.sum(dim=2) - 1,
        attention_mask=additive_mask(visible, model.dtype),
        cache=read.cache,
        use_cache=True,
        logits_to_keep=torch.tensor(last_tokens, device=model.device),
    ).logits


def _visible(blocks: torch.Tensor, picks: torch.Tensor, follow_ups: list[FollowUp]) -> torch.Tensor:
    """Each follow-up sees the question, the picked choice and itself: (questions, new, all)."""
    in_context = (blocks == PROMPT) | (blocks == FIRST_CHOICE + picks[:, None])
    sizes = [len(follow_up.tokens) for follow_up in follow_ups]
    squares = [torch.ones(size, size, dtype=torch.bool, device=blocks.device) for size in sizes]
    of_itself = torch.block_diag(*squares).tril()
    of_context = in_context[:, None].expand(-1, sum(sizes), -1)
    return torch.cat([of_context, of_itself.expand(len(picks), -1, -1)], dim=2)
