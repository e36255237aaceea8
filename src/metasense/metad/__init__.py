"""Metacognitive sensitivity (meta-d′). docs/metad.md is the manual."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from metasense.metad.bayes import BayesFit, fit_bayes
    from metasense.metad.live import WindowEstimate, WindowEstimator
    from metasense.metad.mle import CountsFit, fit_counts, fit_mirror_counts
    from metasense.metad.over_time import track_trials
    from metasense.metad.simulation import simulate_counts, trials_from_counts
    from metasense.metad.trial_fits import fit_trials

__all__ = [
    "BayesFit",
    "CountsFit",
    "WindowEstimate",
    "WindowEstimator",
    "fit_bayes",
    "fit_counts",
    "fit_mirror_counts",
    "fit_trials",
    "simulate_counts",
    "track_trials",
    "trials_from_counts",
]
_LIGHTEST_FIRST = ("mle", "simulation", "live", "trial_fits", "over_time", "bayes")


def __getattr__(name: str) -> Any:
    """Import on first use, so that a maximum-likelihood fit does not wait for Stan's libraries."""
    if name in __all__:
        for module in _LIGHTEST_FIRST:
            if hasattr(found := import_module(f"{__name__}.{module}"), name):
                return getattr(found, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
