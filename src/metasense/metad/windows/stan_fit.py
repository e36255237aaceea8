"""meta-d′ over sliding windows of a stream, from one hierarchical Stan run for each update."""

import logging
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from metasense.errors import MetasenseError
from metasense.metad.counts import type2_data
from metasense.metad.settings import MetadSettings, WindowSettings
from metasense.metad.windows.marginal import normal_approximation
from metasense.metad.windows.units import Unit, expected_meta_d, units_of
from metasense.stan.diagnostics import Diagnostics, doubtful_updates, sampler_report
from metasense.stan.opencl import Device, place_name, usable_devices
from metasense.stan.placement import choose_device
from metasense.stan.sampling import by_chain, sample
from metasense.trials.matrix import AnswerMatrix

PROGRAM = "mirror_windows"
_CHECKED = ["meta_d", "expert_mean", "group_shift", "expert_sd", "window_sd"]
log = logging.getLogger(__name__)


def fit_windows(stream: AnswerMatrix, settings: MetadSettings) -> pd.DataFrame:
    """A row for each update and expert. It depends on the first `after_trials` trials alone."""
    if len(stream) <= settings.burn_in:
        raise MetasenseError(
            f"The stream has {len(stream)} items, and the burn-in alone takes {settings.burn_in}."
        )
    if len(gaps := np.argwhere(np.isnan(stream.correct))):
        item, expert = gaps[0]
        raise MetasenseError(
            f"{stream.experts[expert]} has no graded answer to item {stream.items[item]}."
        )
    usable = usable_devices(settings)
    updates = range(settings.burn_in, len(stream), settings.update_every)
    windows = pd.DataFrame(
        row
        for seen in tqdm(updates, desc="meta-d′", unit="update", mininterval=1)
        for row in _update(stream, seen, settings, usable)
    )
    log.log(logging.WARNING if doubtful_updates(windows) else logging.INFO, sampler_report(windows))
    return windows


def units_before(stream: AnswerMatrix, seen: int, settings: WindowSettings) -> list[list[Unit]]:
    """For each expert, its windows from the latest back."""
    ranking = stream.confidence if stream.score is None else stream.score
    columns = zip(ranking[:seen].T, stream.correct[:seen].T == 1, strict=True)
    return [units_of(score, correct, settings) for score, correct in columns]


def stan_data(units: list[list[Unit]]) -> dict[str, Any]:
    """The experts' latest windows are the first arms."""
    by_age = [unit.counts for same_age in zip(*units, strict=True) for unit in same_age]
    expected = [expected_meta_d(windows) for windows in units]
    precision, pull = np.transpose(list(map(normal_approximation, by_age, cycle(expected))))
    return type2_data(by_age) | {
        "n_experts": len(units),
        "expected": expected,
        "precision": precision,
        "pull": pull,
    }


def _update(
    stream: AnswerMatrix, seen: int, settings: MetadSettings, usable: list[Device]
) -> list[dict[str, Any]]:
    units = units_before(stream, seen, settings)
    latest = [windows[0] for windows in units]
    draws = np.full((len(latest), 1), np.nan)
    checks: dict[str, Any] = {"r_hat": np.nan, "ess": np.nan, "divergences": np.nan}
    sampler_flags, device = [], None
    if not all(unit.all_tied for unit in latest):
        data = stan_data(units)
        device = choose_device(PROGRAM, data, settings, usable)
        seed = int(np.random.SeedSequence([settings.seed, seen]).generate_state(1)[0])
        with sample(PROGRAM, data, settings.model_copy(update={"seed": seed}), device) as fit:
            draws = fit.stan_variable("meta_d").T[: len(latest)].copy()
            diagnostics = Diagnostics.of(fit, (by_chain(fit, name) for name in _CHECKED))
        checks = {name: getattr(diagnostics, name) for name in checks}
        sampler_flags = diagnostics.flags
    # With all its confidences tied, a unit's posterior would be the other units' alone.
    draws[[unit.all_tied for unit in latest]] = np.nan
    return [
        {
            "after_trials": seen,
            "expert": expert,
            "meta_d": own.mean(),
            "meta_d_lower": np.quantile(own, 0.05),
            "meta_d_upper": np.quantile(own, 0.95),
            "accuracy": unit.accuracy,
            **checks,
            "ran_on": place_name(device),
            "flags": " ".join(unit.flags + sampler_flags),
        }
        for expert, unit, own in zip(stream.experts, latest, draws, strict=True)
    ]
