"""The fused likelihoods and a whole group fit, on each OpenCL device."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from metasense.metad.bayes import regression, table_fit
from metasense.metad.bayes.fit import fit_bayes
from metasense.metad.bayes.options import ModelOptions
from metasense.metad.bayes.trial_level import preparation, stan_data
from metasense.metad.mle.trial_fits import read_tables
from metasense.metad.simulation import simulate_counts, trials_from_counts
from metasense.metad.windows import stan_fit as windows
from metasense.metad.windows.units import Unit
from metasense.selftest.checks import Outputs, Result, Run, Target, compare, timed
from metasense.stan.build import PROGRAMS_VARIABLE, load_model
from metasense.stan.opencl import Device, place_name, usable_devices
from metasense.stan.placement import gradient_seconds
from metasense.stan.settings import SamplerSettings
from metasense.stan.toolchain import find_toolchain

TABLES = 1000  # each of 200 trials, with four ratings; a multiple of _WINDOWS
SINGLE_TRIALS = 50_000
FIT_SUBJECTS = 40
_WINDOWS = 5
_GRADIENTS = 256
_STANS_CLOCK_TICK = 0.001
_TRIALS_A_SUBJECT = 500
_LIKELIHOOD_LIMIT = 1e-8
# Two fits differ by their Monte Carlo error. This is in posterior SDs.
_FIT_LIMIT = 0.3


def run(_: Path) -> Iterator[Result]:
    if not os.environ.get(PROGRAMS_VARIABLE) and find_toolchain() is None:
        yield Result("OpenCL", "skipped", reason="CmdStan is absent. Run `metasense setup`.")
        return
    if not (devices := usable_devices(SamplerSettings())):
        reason = (
            "No OpenCL device has double precision. Install your GPU's OpenCL driver, or run "
            "`metasense setup --pocl` for a CPU device."
        )
        yield Result("OpenCL", "skipped", reason=reason)
        return

    def targets(limit: float) -> list[Target]:
        return [Target(f"OpenCL {d.platform}:{d.index}", d, limit) for d in devices]

    likelihoods = {
        "group": (regression.PROGRAM, _group_data),
        "windows": (windows.PROGRAM, _window_data),
        "single trials": (stan_data.PROGRAM, _single_trial_data),
    }
    for name, (program, make_data) in likelihoods.items():
        work = partial(_likelihood, program, make_data)
        check, places = f"likelihood, {name}", targets(_LIKELIHOOD_LIMIT)
        yield from compare(check, "gradients", work, None, places, _largest_error)
    yield from compare("group fit", "draws", _group_fit, None, targets(_FIT_LIMIT), _fit_difference)


def _counts(n_subjects: int, n_trials: int = 200) -> Any:
    m_ratios = np.random.default_rng(0).lognormal(-0.2, 0.3, n_subjects)
    return simulate_counts(np.full(n_subjects, 1.5), m_ratios, trials=n_trials, seed=0)


def _group_data() -> dict[str, Any]:
    tables = read_tables(trials_from_counts(*_counts(TABLES)))
    return table_fit.prepare(tables, ModelOptions())[0].stan_data()


def _window_data() -> dict[str, Any]:
    """An expert's right and wrong answers are a subject's, to one stimulus."""
    to_second_stimulus = np.asarray(_counts(TABLES, 400)[1], dtype=int)
    wrong, right = np.split(to_second_stimulus, 2, axis=1)
    counts = np.stack([right, wrong[:, ::-1]], axis=1).reshape(-1, _WINDOWS, 2, right.shape[1])
    return windows.stan_data([[Unit(window) for window in expert] for expert in counts])


def _single_trial_data() -> dict[str, Any]:
    rng = np.random.default_rng(0)
    trials = trials_from_counts(*_counts(SINGLE_TRIALS // _TRIALS_A_SUBJECT, _TRIALS_A_SUBJECT))
    trials = trials.sample(frac=1, random_state=rng)
    trials["item"] = trials.groupby("expert").cumcount()
    trials["rt"] = rng.lognormal(0, 0.4, len(trials))
    options = ModelOptions(formula="~ rt", item_effects=True)
    study = preparation.prepare(read_tables(trials, keep_trials=True), options)
    return stan_data.stan_data(study.model)


def _likelihood(
    program: str, make_data: Callable[[], dict[str, Any]]
) -> Callable[[Device | None], Run]:
    """The log density and every element of its gradient, at a random point."""
    data = make_data()
    start = load_model(program).sample(
        data,
        fixed_param=True,
        adapt_engaged=False,
        chains=1,
        iter_warmup=0,
        iter_sampling=1,
        inits=0.5,
        seed=0,
        sig_figs=17,
        show_progress=False,
    )
    point = {name: draws[0] for name, draws in start.stan_variables().items()}

    def work(device: Device | None) -> Run:
        # This goes first, since it reports a device's failure in Stan's own words.
        gradient_seconds(program, data, device, gradients=1)
        row = load_model(program, device).log_prob(point, data, sig_figs=17).to_numpy()[0]
        seconds = gradient_seconds(program, data, device, gradients=_GRADIENTS)
        return Run({"values": row}, 1 / max(seconds, _STANS_CLOCK_TICK / _GRADIENTS))

    return work


def _largest_error(found: Outputs, expected: Outputs) -> float:
    """Relative for large values, and absolute for small ones."""
    errors = np.subtract(found["values"], expected["values"])
    return float(np.max(np.abs(errors) / (1 + np.abs(expected["values"]))))


def _group_fit() -> Callable[[Device | None], Run]:
    trials = trials_from_counts(*_counts(FIT_SUBJECTS))
    chains, warmup, draws = 2, 200, 400

    def work(device: Device | None) -> Run:
        place: dict[str, Any] = {"backend": "cpu"}
        if device:
            place = {"backend": "opencl", "platform": device.platform, "device": device.index}
        fit, seconds = timed(
            lambda: fit_bayes(trials, chains=chains, warmup=warmup, draws=draws, **place)
        )
        if (ran_on := fit.settings["sampler"]["ran_on"]) != place_name(device):
            raise RuntimeError(f"the fit ran on {ran_on}")
        meta_d = fit.draws["posterior"]["meta_d"]
        outputs = {"mean": meta_d.mean(["chain", "draw"]), "sd": meta_d.std(["chain", "draw"])}
        return Run(outputs, chains * draws / seconds)

    return work


def _fit_difference(found: Outputs, expected: Outputs) -> float:
    """The largest difference in a subject's posterior mean or SD of meta-d′, in posterior SDs."""
    differences = [np.subtract(found[name], expected[name]) for name in ("mean", "sd")]
    return float(np.max(np.abs(differences) / np.asarray(expected["sd"])))
