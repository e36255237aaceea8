"""The likelihood, uncertainty signals and hidden states of each choice, pooled over its tokens."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch

from metasense.errors import MetasenseError
from metasense.llm.packing import Tokenized

# Choices are compared by their log-likelihood: summed, per token, or per character.
ScoringRule = Literal["sum", "mean", "character"]
# It puts a log-likelihood per character on about the scale of one per token.
_CHARACTERS_IN_A_TOKEN = 4


class Signals(NamedTuple):
    """What our head reads of a choice beside its hidden states. Stored heads rely on this order."""

    log_likelihood: torch.Tensor
    log_likelihood_per_token: torch.Tensor
    log_likelihood_per_character: torch.Tensor
    lowest_log_prob: torch.Tensor
    first_log_prob: torch.Tensor
    log_n_tokens: torch.Tensor
    mean_entropy: torch.Tensor
    mean_log_prob_over_expected: torch.Tensor  # the expected log probability is minus the entropy
    log_likelihood_over_greedy: torch.Tensor  # 0 where each token is the model's likeliest
    share_of_tokens_in_prompt: torch.Tensor
    attention_focus: torch.Tensor
    attention_consensus: torch.Tensor


N_SIGNALS = len(Signals._fields)


@dataclass(frozen=True)
class ChoiceScores:
    """Shapes start with (questions, choices). Past a question's last choice all is zero."""

    present: torch.Tensor  # whether the question has this choice
    summed: torch.Tensor  # the log probabilities of its tokens
    n_tokens: torch.Tensor
    n_characters: torch.Tensor
    signals: torch.Tensor  # the Signals, along the last axis
    mean_states: torch.Tensor  # at several depths, end to end
    end_states: torch.Tensor  # the last layer's, at the last token
    prompt_states: torch.Tensor  # (questions, depths, hidden size), at the prompt's last token
    token_log_probs: torch.Tensor  # of shape (all choices' tokens,), question by question

    @property
    def named_signals(self) -> Signals:
        return Signals(*self.signals.unbind(dim=-1))

    def log_likelihood(self, rule: ScoringRule = "sum") -> torch.Tensor:
        """Minus infinity where a choice is not present."""
        divisors = {"sum": self.present, "mean": self.n_tokens, "character": self.n_characters}
        normalised = self.summed / divisors[rule].float().clamp(min=1)
        return normalised.masked_fill(~self.present, -torch.inf)

    def picks(self, rule: ScoringRule) -> torch.Tensor:
        """The likeliest choice of each question."""
        return self.log_likelihood(rule).argmax(dim=1)


def token_statistics(logits: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    """(tokens, 3): each token's log probability, that of the likeliest one, and the entropy."""
    log_probs = logits.float().log_softmax(dim=-1)
    of_token = log_probs.gather(1, tokens[:, None])[:, 0]
    with torch.no_grad():
        of_likeliest = log_probs.max(dim=-1).values
        entropy = -(log_probs.exp() * log_probs).sum(dim=-1)
    return torch.stack([of_token, of_likeliest, entropy], dim=1)


def check_finite(*outputs: torch.Tensor) -> None:
    """A NaN would pass for the likeliest choice."""
    if not all(values.isfinite().all() for values in outputs):
        raise MetasenseError(
            "The model's outputs are not finite. Some models overflow in fp16: set the precision "
            "to bf16 or fp32. In fp32, the weights are damaged."
        )


def pool_tokens(
    questions: list[Tokenized],
    statistics: torch.Tensor,
    attention: torch.Tensor,
    states: torch.Tensor,
    prompt_states: torch.Tensor,
) -> ChoiceScores:
    """The first three tensors have a row for each token of each choice, in order.

    They are from `token_statistics`, and from `focus_and_consensus` and `states_at` of Activations.
    """
    if not torch.is_grad_enabled():  # training checks its gradients
        check_finite(statistics[:, 0], attention, states)
    most_choices = max(len(question.choices) for question in questions)
    counts = []
    for row, question in enumerate(questions):
        for column, tokens in enumerate(question.choices):
            cell = row * most_choices + column
            in_prompt = sum(token in question.prompt for token in tokens)
            counts.append((cell, len(tokens), question.characters[column], in_prompt))
    cells, n_tokens, n_characters, n_in_prompt = torch.tensor(counts, device=statistics.device).T
    lengths = n_tokens.tolist()
    ends = n_tokens.cumsum(dim=0)

    def sum_by_choice(of_tokens: torch.Tensor) -> torch.Tensor:
        return torch.stack([part.sum(dim=0) for part in of_tokens.split(lengths)])

    def by_question(of_choices: torch.Tensor) -> torch.Tensor:
        table = of_choices.new_zeros(len(questions) * most_choices, *of_choices.shape[1:])
        table = table.index_put((cells,), of_choices)
        return table.unflatten(0, (len(questions), most_choices))

    summed, summed_greedy, summed_entropy = sum_by_choice(statistics).T
    log_probs = statistics[:, 0]
    focus, consensus = (sum_by_choice(attention) / n_tokens[:, None]).T
    signals = Signals(
        log_likelihood=summed,
        log_likelihood_per_token=summed / n_tokens,
        log_likelihood_per_character=_CHARACTERS_IN_A_TOKEN * summed / n_characters.clamp(min=1),
        lowest_log_prob=torch.stack([part.min() for part in log_probs.split(lengths)]),
        first_log_prob=log_probs[ends - n_tokens],
        log_n_tokens=n_tokens.log(),
        mean_entropy=summed_entropy / n_tokens,
        mean_log_prob_over_expected=(summed + summed_entropy) / n_tokens,
        log_likelihood_over_greedy=summed - summed_greedy,
        share_of_tokens_in_prompt=n_in_prompt / n_tokens,
        attention_focus=focus,
        attention_consensus=consensus,
    )
    return ChoiceScores(
        present=by_question(n_tokens > 0),
        summed=by_question(summed),
        n_tokens=by_question(n_tokens),
        n_characters=by_question(n_characters),
        # Detached, since training must not bend the likelihoods to suit the head.
        signals=by_question(torch.stack(list(signals), dim=1).detach()),
        mean_states=by_question(sum_by_choice(states.flatten(1)) / n_tokens[:, None]),
        end_states=by_question(states[ends - 1, -1]),
        prompt_states=prompt_states.detach(),
        token_log_probs=log_probs,
    )
