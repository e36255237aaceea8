"""Time a model's gradient, and choose where Stan computes it."""

import logging
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cmdstanpy

from metasense.errors import MetasenseError
from metasense.stan.build import load_model
from metasense.stan.opencl import Device
from metasense.stan.sampling import stan_failure
from metasense.stan.settings import SamplerSettings

# With fewer criteria or trials than these, a gradient takes about as long as one trip to a device.
_FEWEST_LINKS_FOR_A_DEVICE = 500
_FEWEST_TRIALS_FOR_A_DEVICE = 5000
_SPEED_UP_WORTH_A_DEVICE = 1.1
_GRADIENTS = 256
_STEP = 2**-20
# One trajectory of fixed length, which is gradients and next to nothing else.
_TIMED_RUN = (
    "sample num_warmup=0 num_samples=1 adapt engaged=0 algorithm=hmc engine=static "
    "int_time={time} stepsize={step} init=0.1 random seed=1 data file=data.json"
)
log = logging.getLogger(__name__)


def choose_device(
    program: str, data: dict[str, Any], settings: SamplerSettings, usable: list[Device]
) -> Device | None:
    """None stands for the CPU. `auto` times this very model, with chains side by side."""
    if settings.backend == "opencl":
        return usable[0]
    if not usable or _is_small(data):
        return None
    chains = settings.parallel_chains
    best, fastest = None, gradient_seconds(program, data, None, chains) / _SPEED_UP_WORTH_A_DEVICE
    for device in usable:
        try:
            if (seconds := gradient_seconds(program, data, device, chains)) < fastest:
                best, fastest = device, seconds
        except MetasenseError as error:
            log.warning("%s Going on without it.", error)
    return best


def _is_small(data: dict[str, Any]) -> bool:
    """A likelihood of counts has links, and one of single trials has none."""
    if "links" in data:
        return sum(data["links"]) < _FEWEST_LINKS_FOR_A_DEVICE
    return data["n_trials"] < _FEWEST_TRIALS_FOR_A_DEVICE


def gradient_seconds(
    program: str,
    data: dict[str, Any],
    device: Device | None,
    chains: int = 1,
    gradients: int = _GRADIENTS,
) -> float:
    """By the clock, in the slowest of `chains` that run side by side."""
    arguments = _TIMED_RUN.format(time=gradients * _STEP, step=_STEP).split()
    executable = str(load_model(program, device).exe_file)
    with tempfile.TemporaryDirectory(prefix="metasense-") as folder:
        cmdstanpy.write_stan_json(str(Path(folder) / "data.json"), data)

        def time_chain(chain: int) -> float:
            command = [executable, *arguments, "output", f"file={chain}.csv"]
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            if not (seconds := re.search(r"([\d.]+) seconds \(Sampling\)", run.stdout)):
                raise stan_failure(device, run.stderr)
            return float(seconds[1]) / gradients

        with ThreadPoolExecutor(chains) as pool:
            return max(pool.map(time_chain, range(chains)))
