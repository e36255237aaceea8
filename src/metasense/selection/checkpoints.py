"""Accuracy at checkpoints, and its gain over the best single expert."""

from typing import Any

import numpy as np
import pandas as pd

from metasense.intervals import block_mean_interval
from metasense.selection.replay import POLICIES, Replay

ALL_PAIRS = "mean of pairs"


def checkpoint_table(replays: list[Replay], checkpoints: list[int], seed: int) -> pd.DataFrame:
    """A row for each pair, checkpoint and policy, and the same for the mean of the pairs."""
    groups = {replay.name: [replay] for replay in replays} | {ALL_PAIRS: replays}
    return pd.DataFrame(
        {"pair": name, "checkpoint": checkpoint, "policy": policy}
        | _compare(group, checkpoint, policy, seed)
        for name, group in groups.items()
        for checkpoint in checkpoints
        for policy in POLICIES
    )


def _compare(replays: list[Replay], checkpoint: int, policy: str, seed: int) -> dict[str, Any]:
    n = checkpoint - replays[0].burn_in
    singles = np.stack([replay.correct[:n] for replay in replays])
    # The best single expert is chosen in hindsight, at each checkpoint anew.
    best = singles.sum(axis=1).argmax(axis=1)
    best_rewards = singles[np.arange(len(replays)), :, best].mean(axis=0)
    rewards = np.mean([replay.rewards(policy)[:, :n] for replay in replays], axis=0)
    gain = rewards.mean(axis=0) - best_rewards
    lower, upper = block_mean_interval(gain, seed)
    first, second = singles[0].mean(axis=0) if len(replays) == 1 else (np.nan, np.nan)
    return {
        "first_expert": first,
        "second_expert": second,
        "best_single": best_rewards.mean(),
        "accuracy": rewards.mean(),
        "sd_over_runs": rewards.mean(axis=1).std(ddof=1) if len(rewards) > 1 else np.nan,
        "gain": gain.mean(),
        "gain_lower": lower,
        "gain_upper": upper,
    }
