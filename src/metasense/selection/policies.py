"""The policies by name, and what each needs. Their code is in core/policies."""

from dataclasses import dataclass, replace
from typing import Literal

from metasense.errors import MetasenseError

Feedback = Literal["full", "chosen", "paper"]
DEFAULT_POLICY = "metacognitive"


@dataclass(frozen=True)
class Policy:
    core: str | None  # None where the choices are made in hindsight
    settings: tuple[str, ...] = ()  # those that can change its choices
    meta_d: bool = False
    probabilities: Literal["unused", "used", "needed"] = "unused"
    feedback: Feedback = "full"

    def without_meta_d(self) -> "Policy":
        settings = tuple(name for name in self.settings if name not in _WINDOWS)
        return replace(self, meta_d=False, settings=settings)


_LEARNING = ("feedback", "delay", "labelled")
_WINDOWS = ("window", "update_every")
_WITH_META_D = {
    "metacognitive": Policy("metacognitive", (*_LEARNING, *_WINDOWS, "memory"), True, "used"),
    "linucb": Policy("linucb", (*_LEARNING, *_WINDOWS, "alpha"), True, feedback="paper"),
    "lints": Policy(
        "lints", (*_LEARNING, *_WINDOWS, "sigma", "epsilon", "seed"), True, feedback="paper"
    ),
}
POLICIES = {
    **_WITH_META_D,
    **{f"{name}_no_metad": policy.without_meta_d() for name, policy in _WITH_META_D.items()},
    "cascade": Policy("cascade", (*_LEARNING, "memory", "budget", "seed")),
    "fusion": Policy("fusion", (*_LEARNING, "memory"), probabilities="needed"),
    "adapted_single": Policy(
        "adapted_single", (*_LEARNING, "memory", "window"), probabilities="needed"
    ),
    "averaging": Policy("averaging", probabilities="needed"),
    "ridge": Policy("ridge", _LEARNING),
    "recent_accuracy": Policy("recent_accuracy", (*_LEARNING, "window")),
    "highest_confidence": Policy("highest_confidence"),
    "random": Policy("random", ("seed",)),
    "best_single": Policy(None),
    "oracle": Policy(None),
}


def policy_named(name: object) -> Policy:
    if not (isinstance(name, str) and name in POLICIES):
        raise MetasenseError(f"There is no policy {name!r}. They are {', '.join(POLICIES)}.")
    return POLICIES[name]
