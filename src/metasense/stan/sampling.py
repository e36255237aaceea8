"""Run a Stan program."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cmdstanpy
import numpy as np
from numpy.typing import NDArray

from metasense.errors import MetasenseError
from metasense.stan.build import load_model
from metasense.stan.opencl import Device, place_name
from metasense.stan.settings import SamplerSettings

# What stan/type2/device.hpp says when the driver refuses it a context.
_DEVICE_REFUSED = "OpenCL could not open the device"
log = logging.getLogger(__name__)


@contextmanager
def sample(
    program: str,
    data: dict[str, Any],
    settings: SamplerSettings,
    device: Device | None,
    *,
    progress: bool = False,
    variances: NDArray[np.float64] | None = None,
    thin: int = 1,
) -> Iterator[cmdstanpy.CmdStanMCMC]:
    """The fit reads its files lazily, so it is good only inside the block.

    Each draw takes `thin` iterations.
    """
    model = load_model(program, device)

    def run(folder: str, parallel_chains: int) -> cmdstanpy.CmdStanMCMC:
        try:
            return model.sample(
                data,
                chains=settings.chains,
                parallel_chains=parallel_chains,
                iter_warmup=settings.warmup,
                iter_sampling=settings.draws * thin,
                thin=thin,
                adapt_delta=settings.adapt_delta,
                seed=settings.seed,
                inits=0.1,
                inv_metric=variances,
                output_dir=folder,
                show_progress=progress,
            )
        except RuntimeError as error:
            if _DEVICE_REFUSED not in str(error) or parallel_chains == 1:
                said = str(error).partition("Command and output files")[0]
                raise stan_failure(device, said) from error
        # Each chain is a process, and a GPU in exclusive mode serves only one.
        log.warning("%s refused several chains at once, so they take turns.", place_name(device))
        return run(folder, 1)

    with tempfile.TemporaryDirectory(prefix="metasense-") as folder:
        yield run(folder, settings.parallel_chains)


def stan_failure(device: Device | None, output: str) -> MetasenseError:
    said = " ".join(output.split())[:300].rstrip(".")
    advice = "`metasense doctor` checks its set-up."
    if _DEVICE_REFUSED in output:
        advice = (
            "The device may be out of memory, or in exclusive mode, where it serves one process "
            "at a time. `nvidia-smi` shows its compute mode and who holds it."
        )
    return MetasenseError(f"Stan failed on {place_name(device)}: {said}. {advice}")


def by_chain(fit: cmdstanpy.CmdStanMCMC, name: str) -> NDArray[np.float64]:
    """A variable's draws, of shape (chains, draws, ...)."""
    draws = np.array(fit.stan_variable(name))
    return draws.reshape(fit.chains, len(draws) // fit.chains, *draws.shape[1:])
