"""meta-d′ over sliding windows of a stream, from one hierarchical Stan run for each update."""

import logging
import os
import tempfile
from dataclasses import dataclass
from typing import Any

import cmdstanpy
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from metasense.errors import MetasenseError, first_line
from metasense.metad.build import load_model
from metasense.metad.counts import mirror_counts
from metasense.metad.diagnostics import Diagnostics, doubtful_updates, sampler_report
from metasense.metad.opencl import Device
from metasense.metad.settings import MetadSettings
from metasense.trials.table import Stream

PROGRAM = "mirror_windows"
_CHECKED = ["meta_d", "expert_mean", "group_mean", "expert_sd", "window_sd"]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unit:
    """One expert in one window."""

    expert: int
    age: int  # 0 is the latest window
    counts: NDArray[np.intp]

    @property
    def n_criteria(self) -> int:
        return self.counts.shape[1] - 1

    @property
    def flags(self) -> list[str]:
        n_correct, n_wrong = self.counts.sum(axis=1)
        found = {
            "all_tied": not self.n_criteria,
            "no_errors": not n_wrong,
            "all_wrong": not n_correct,
        }
        return [flag for flag, holds in found.items() if holds]


def fit_windows(stream: Stream, settings: MetadSettings, device: Device | None) -> pd.DataFrame:
    """A row for each update and expert. It depends on the first `after_trials` trials alone."""
    if len(stream) <= settings.burn_in:
        raise MetasenseError(
            f"The stream has {len(stream)} items, and the burn-in alone takes {settings.burn_in}."
        )
    model = load_model(PROGRAM, device)
    updates = range(settings.burn_in, len(stream), settings.update_every)
    windows = pd.DataFrame(
        row
        for seen in tqdm(updates, desc="meta-d′", unit="update", mininterval=1)
        for row in _update(model, stream, seen, settings)
    )
    log.log(logging.WARNING if doubtful_updates(windows) else logging.INFO, sampler_report(windows))
    return windows


def units_before(stream: Stream, seen: int, settings: MetadSettings) -> list[Unit]:
    """The latest window, and the whole ones that fit before it without overlap."""
    n_windows = min(max(seen // settings.window, 1), 1 + settings.earlier_windows)
    units = []
    for age in range(n_windows):
        end = seen - age * settings.window
        rows = slice(max(end - settings.window, 0), end)
        for expert in range(len(stream.experts)):
            score, correct = stream.score[rows, expert], stream.correct[rows, expert]
            units.append(Unit(expert, age, mirror_counts(score, correct, settings.ratings)))
    return units


def stan_data(units: list[Unit], n_experts: int) -> dict[str, Any]:
    at_or_above = [unit.counts[:, ::-1].cumsum(axis=1)[:, ::-1] for unit in units]
    unit_of_criterion = np.repeat(np.arange(len(units)), [unit.n_criteria for unit in units])
    return {
        "n_experts": n_experts,
        "n_units": len(units),
        "n_criteria": len(unit_of_criterion),
        "expert_of_unit": [unit.expert + 1 for unit in units],
        "unit_of_criterion": unit_of_criterion + 1,
        "reached": np.hstack([counts[:, :-1] for counts in at_or_above]).ravel(),
        "passed": np.hstack([counts[:, 1:] for counts in at_or_above]).ravel(),
    }


def _update(
    model: cmdstanpy.CmdStanModel, stream: Stream, seen: int, settings: MetadSettings
) -> list[dict[str, Any]]:
    units = units_before(stream, seen, settings)
    latest = [unit for unit in units if unit.age == 0]
    draws = np.full((1, len(units)), np.nan)
    checks: dict[str, float] = {"r_hat": np.nan, "ess": np.nan, "divergences": np.nan}
    sampler_flags = []
    if any(unit.n_criteria for unit in latest):
        draws, diagnostics = _sample(model, stan_data(units, len(latest)), seen, settings)
        checks = {name: getattr(diagnostics, name) for name in checks}
        sampler_flags = diagnostics.flags
    # With all its confidences tied, a unit's posterior would be the other units' alone.
    draws[:, [not unit.n_criteria for unit in units]] = np.nan
    return [
        {
            "after_trials": seen,
            "expert": stream.experts[unit.expert],
            "meta_d": own.mean(),
            "lower": np.quantile(own, 0.05),
            "upper": np.quantile(own, 0.95),
            "accuracy": unit.counts[0].sum() / unit.counts.sum(),
            **checks,
            "flags": " ".join(unit.flags + sampler_flags),
        }
        for unit, own in zip(latest, draws.T, strict=False)
    ]


def _sample(
    model: cmdstanpy.CmdStanModel, data: dict[str, Any], seen: int, settings: MetadSettings
) -> tuple[NDArray[np.float64], Diagnostics]:
    with tempfile.TemporaryDirectory(prefix="metasense-") as folder:
        try:
            fit = model.sample(
                data,
                chains=settings.chains,
                parallel_chains=min(settings.chains, os.cpu_count() or 1),
                iter_warmup=settings.warmup,
                iter_sampling=settings.draws,
                adapt_delta=settings.adapt_delta,
                seed=int(np.random.SeedSequence([settings.seed, seen]).generate_state(1)[0]),
                inits=0.1,
                output_dir=folder,
                show_progress=False,
            )
        except RuntimeError as error:
            raise MetasenseError(
                f"Stan failed in the update after {seen} trials: {first_line(error)}. "
                "`metasense doctor` checks its set-up."
            ) from error
        return fit.stan_variable("meta_d").copy(), Diagnostics.of(fit, _CHECKED)
