"""Score all of a question's choices in one forward pass."""

from typing import Any

import torch
from transformers import DynamicCache

from metasense.hardware import memory_advice
from metasense.llm.activations import record_activations
from metasense.llm.choice_scores import ChoiceScores, pool_tokens, token_statistics
from metasense.llm.packing import KeyValueCache, Tokenized, additive_mask, pack

# From here on a prompt is read first, with no mask, so memory does not grow with its square.
_LONG_PROMPT = 256
SMALLER_BATCH = "Lower batch_size or the length limits. In the params, those are in llm.limits."


@memory_advice("scoring answers", SMALLER_BATCH)
def score_choices(
    model: Any, questions: list[Tokenized], keep: KeyValueCache | None = None
) -> ChoiceScores:
    """An empty `keep` is filled with what the model read, for follow-up questions."""
    batch = pack(questions, model.device)
    cache = None
    if keep is not None:
        cache = keep.cache
        keep.blocks = batch.blocks
    start = 0
    shortest = min(len(question.prompt) for question in questions)
    if shortest > _LONG_PROMPT and not torch.is_grad_enabled():
        start = shortest - 1
        if cache is None:
            cache = DynamicCache()
        model(batch.tokens[:, :start], cache=cache, use_cache=True, logits_to_keep=1)
    visible = batch.visible(start)
    places = batch.placed_at - start

    # Narrowing the output layer's input, and not calling that layer ourselves, saves the
    # prompt's logits and keeps whatever an architecture does to logits afterwards.
    def keep_answer_positions(_: torch.nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
        return inputs[0][batch.question_of, batch.predicted_at - start][None]

    narrowed = model.get_output_embeddings().register_forward_pre_hook(keep_answer_positions)
    with narrowed, record_activations(model) as activations:
        logits = model(
            input_ids=batch.tokens[:, start:],
            position_ids=batch.positions[:, start:],
            attention_mask=additive_mask(visible, model.dtype),
            cache=cache,
            use_cache=cache is not None,
        ).logits[0]
    attention = []
    for row in range(len(questions)):
        own = places[batch.question_of == row]
        attention.append(activations.focus_and_consensus([row], own, visible[row, own][None])[0])
    prompt_ends = [len(question.prompt) - 1 - start for question in questions]
    return pool_tokens(
        questions,
        token_statistics(logits, batch.targets),
        torch.cat(attention),
        activations.states_at(batch.question_of, places),
        activations.states_at(list(range(len(questions))), prompt_ends),
    )
