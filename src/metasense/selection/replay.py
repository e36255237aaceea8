"""Algorithm 1 of the selection paper, over a recorded stream."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metasense.selection.lints import LinTS
from metasense.selection.linucb import LinUCB
from metasense.selection.policy import Policy
from metasense.selection.settings import Feedback, ReplaySettings
from metasense.trials.table import Stream

BANDITS = ("linucb", "lints")
POLICIES = (*BANDITS, "highest_confidence", "oracle")


@dataclass(frozen=True)
class Replay:
    """What happened to one pair of experts on each trial after the burn-in."""

    experts: list[str]
    burn_in: int
    correct: NDArray[np.bool_]  # (trials, experts)
    choices: dict[str, NDArray[np.intp]]  # for each policy, (runs, trials)

    @property
    def name(self) -> str:
        return "+".join(self.experts)

    @property
    def trials(self) -> NDArray[np.intp]:
        """Trial numbers, counted from 1 at the stream's start as the paper does."""
        return self.burn_in + 1 + np.arange(len(self.correct))

    def rewards(self, policy: str) -> NDArray[np.float64]:
        """(runs, trials)"""
        return self.correct[np.arange(len(self.correct)), self.choices[policy]].astype(float)

    def running_accuracy(self) -> pd.DataFrame:
        rewards = {policy: self.rewards(policy).mean(axis=0) for policy in self.choices}
        singles = {f"only {name}": self.correct[:, k] for k, name in enumerate(self.experts)}
        return pd.DataFrame(singles | rewards, index=self.trials, dtype=float).expanding().mean()


def replay_pair(
    stream: Stream, windows: pd.DataFrame, pair: list[str], settings: ReplaySettings
) -> Replay:
    burn_in = int(windows["after_trials"].min())
    columns = [stream.experts.index(name) for name in pair]
    confidence = stream.confidence[burn_in:, columns]
    correct = stream.correct[burn_in:, columns]
    contexts = paper_contexts(confidence, scores_in_force(windows, pair, len(stream)))
    shape = len(pair), contexts.shape[1]
    lints = settings.lints
    seeds = np.random.SeedSequence(settings.seed).generate_state(lints.runs)
    bandits: dict[str, list[Policy]] = {
        "linucb": [LinUCB(*shape, alpha=settings.linucb.alpha)],
        "lints": [LinTS(*shape, sigma=lints.sigma, epsilon=lints.epsilon, seed=s) for s in seeds],
    }
    choices = {
        name: np.stack([play(policy, contexts, correct, settings.feedback) for policy in runs])
        for name, runs in bandits.items()
    }
    choices["highest_confidence"] = stream.score[burn_in:, columns].argmax(axis=1)[None]
    choices["oracle"] = correct.argmax(axis=1)[None]
    return Replay(pair, burn_in, correct, choices)


def scores_in_force(
    windows: pd.DataFrame, experts: list[str], n_trials: int
) -> NDArray[np.float64]:
    """Each expert's latest meta-d′ on each trial after the burn-in; 0 where confidences all tie."""
    updates = windows.pivot(index="after_trials", columns="expert", values="meta_d")[experts]
    trials_seen = range(updates.index[0], n_trials)
    return updates.fillna(0).reindex(trials_seen, method="ffill").to_numpy(float)


def paper_contexts(
    confidence: NDArray[np.float64], meta_d: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Rows of [c_A, μ_A, c_B, μ_B]."""
    return np.stack([confidence, meta_d], axis=2).reshape(len(confidence), -1)


def play(
    policy: Policy, contexts: NDArray[np.float64], correct: NDArray[np.bool_], feedback: Feedback
) -> NDArray[np.intp]:
    choices = np.empty(len(contexts), dtype=np.intp)
    for trial, (context, outcomes) in enumerate(zip(contexts, correct, strict=True)):
        choices[trial] = chosen = policy.select(context)
        for arm in range(len(outcomes)) if feedback == "full" else [chosen]:
            policy.update(context, arm, float(outcomes[arm]))
    return choices
