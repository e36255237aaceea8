"""Run a Stan program where it is fastest, or where the user says."""

import logging
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cmdstanpy
import numpy as np
from numpy.typing import NDArray

from metasense.errors import MetasenseError
from metasense.metad.build import load_model
from metasense.metad.opencl import Device
from metasense.metad.settings import SamplerSettings

# With fewer criteria than this, a whole gradient takes about as long as one trip to a device.
_FEWEST_LINKS_FOR_A_DEVICE = 500
_SPEED_UP_WORTH_A_DEVICE = 1.1
log = logging.getLogger(__name__)


def type2_data(arms: list[NDArray[Any]], stretch: Any = 1.0) -> dict[str, Any]:
    """stan/type2/data.stan, from each arm's counts of shape (right or wrong, rising ratings)."""
    right, wrong = np.hstack([arm[:, ::-1].cumsum(axis=1)[:, ::-1] for arm in arms]).astype(int)
    return {
        "fused": 1,
        "n_arms": len(arms),
        "links": [arm.shape[1] - 1 for arm in arms],
        "right": right,
        "wrong": wrong,
        "stretch": stretch * np.ones(len(arms)),
    }


def choose_device(
    program: str, data: dict[str, Any], settings: SamplerSettings, usable: list[Device]
) -> Device | None:
    """None stands for the CPU. `auto` times this very model, with chains side by side."""
    if settings.backend == "opencl":
        return usable[0]
    if not usable or sum(data["links"]) < _FEWEST_LINKS_FOR_A_DEVICE:
        return None
    chains = _parallel_chains(settings)
    best, fastest = None, gradient_seconds(program, data, None, chains) / _SPEED_UP_WORTH_A_DEVICE
    for device in usable:
        try:
            if (seconds := gradient_seconds(program, data, device, chains)) < fastest:
                best, fastest = device, seconds
        except MetasenseError as error:
            log.warning("Passing over %s. %s", device.name, error)
    return best


def gradient_seconds(
    program: str, data: dict[str, Any], device: Device | None, chains: int = 1
) -> float:
    """Steps too short to turn back make the sampler take gradient after gradient."""
    options = {"iter_warmup": 0, "iter_sampling": 1, "step_size": 1e-6, "max_treedepth": 8}
    with _run(
        program, data, device, chains=chains, parallel_chains=chains, adapt_engaged=False, **options
    ) as fit:
        steps = fit.method_variables()["n_leapfrog__"].sum()
        outputs = "".join(Path(file).read_text() for file in fit.runset.csv_files)
        return sum(map(float, re.findall(r"([\d.]+) seconds \(Sampling\)", outputs))) / steps


@contextmanager
def sample(
    program: str,
    data: dict[str, Any],
    settings: SamplerSettings,
    device: Device | None,
    *,
    progress: bool = False,
) -> Iterator[cmdstanpy.CmdStanMCMC]:
    with _run(
        program,
        data,
        device,
        chains=settings.chains,
        parallel_chains=_parallel_chains(settings),
        iter_warmup=settings.warmup,
        iter_sampling=settings.draws,
        adapt_delta=settings.adapt_delta,
        seed=settings.seed,
        show_progress=progress,
    ) as fit:
        yield fit


def by_chain(fit: cmdstanpy.CmdStanMCMC, name: str) -> NDArray[np.float64]:
    """A variable's draws, of shape (chains, draws, ...)."""
    draws = np.array(fit.stan_variable(name))
    return draws.reshape(fit.chains, len(draws) // fit.chains, *draws.shape[1:])


def place_name(device: Device | None) -> str:
    return f"OpenCL, {device.name}" if device else "cpu"


def _parallel_chains(settings: SamplerSettings) -> int:
    return min(settings.chains, os.cpu_count() or 1)


@contextmanager
def _run(
    program: str, data: dict[str, Any], device: Device | None, **options: Any
) -> Iterator[cmdstanpy.CmdStanMCMC]:
    """The fit reads its files lazily, so it is good only inside the block."""
    model = load_model(program, device)
    with tempfile.TemporaryDirectory(prefix="metasense-") as folder:
        try:
            defaults: dict[str, Any] = {"seed": 0, "show_progress": False}
            fit = model.sample(data, inits=0.1, output_dir=folder, **defaults | options)
        except RuntimeError as error:
            said = " ".join(str(error).partition("Command and output files")[0].split())
            raise MetasenseError(
                f"Stan failed on {place_name(device)}: {said[:300]} "
                "`metasense doctor` checks its set-up."
            ) from error
        yield fit
