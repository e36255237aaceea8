"""Count the arithmetic that a torch expert spends on an item."""

from collections.abc import Callable, Sequence

from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from metasense.experts.expert import ExpertItem


def counted_cost(
    work: Callable[[Sequence[ExpertItem]], object], items: Sequence[ExpertItem]
) -> dict[str, float]:
    """Counts torch's matrix products and convolutions, so a model with none states no cost."""
    # Fused attention would go uncounted.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        # One at a time, since padding is no part of an item's cost.
        for item in items:
            work([item])
    flops = counter.get_total_flops()
    return {"gflops": flops / 1e9 / len(items)} if flops else {}
