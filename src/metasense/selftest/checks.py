"""One piece of work, done on the CPU and on each accelerator, and how the results compare."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from metasense.errors import MetasenseError, first_line, missing_extra

T = TypeVar("T")
Outputs = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Result:
    """A row of the table. Speeds are in `unit` a second."""

    check: str
    status: Literal["ok", "failed", "skipped"]
    device: str = ""
    difference: float | None = None
    limit: float | None = None
    speed: float | None = None
    cpu_speed: float | None = None
    unit: str = ""
    reason: str = ""


@dataclass(frozen=True)
class Run:
    """What some work gave, and how many units of it were done in a second."""

    outputs: Outputs
    speed: float
    # What the CPU gives in place of its own run's outputs, where that depends on this run.
    expected: Outputs | None = None


@dataclass(frozen=True)
class Target:
    """Where the work is tested."""

    name: str
    place: Any  # what the work takes: an OpenCL device, or hardware settings
    limit: float  # of the difference from the CPU


def relative_difference(found: Outputs, expected: Outputs) -> float:
    """The worst output's RMS error, as a share of how much that output varies between its rows.

    So an output that is the same for every input differs by 1 or more.
    """
    shares = []
    for name in expected:
        wanted = np.asarray(expected[name], dtype=float)
        error = np.asarray(found[name], dtype=float) - wanted
        shares.append(np.linalg.norm(error) / np.linalg.norm(wanted - wanted.mean(axis=0)))
    return float(np.max(shares))


def compare(
    check: str,
    unit: str,
    prepare: Callable[[], Callable[[Any], Run]],
    cpu: Any,
    targets: Sequence[Target],
    difference: Callable[[Outputs, Outputs], float] = relative_difference,
) -> Iterator[Result]:
    """A result for each target, whatever fails. `prepare` gives the work, a function of place."""
    try:
        work = prepare()
        reference = work(cpu)
    except Exception as error:  # one broken path must not hide the others
        yield not_run(check, error)
        return
    for target in targets:
        try:
            run = work(target.place)
            found = difference(run.outputs, run.expected or reference.outputs)
        except Exception as error:
            yield Result(check, "failed", target.name, reason=_cause(error))
            continue
        agrees = found <= target.limit  # which NaN does not
        yield Result(
            check,
            "ok" if agrees else "failed",
            target.name,
            difference=found,
            limit=target.limit,
            speed=run.speed,
            cpu_speed=reference.speed,
            unit=unit,
            reason="" if agrees else "It disagrees with the CPU.",
        )


def not_run(check: str, error: Exception) -> Result:
    """An extra that is not installed is a reason to skip. Any other error is a failure."""
    if isinstance(error, ModuleNotFoundError):
        try:
            return Result(check, "skipped", reason=str(missing_extra(error)))
        except ModuleNotFoundError:
            pass
    return Result(check, "failed", "cpu", reason=_cause(error))


def _cause(error: Exception) -> str:
    if isinstance(error, MetasenseError):
        return str(error)
    return f"{type(error).__name__}: {first_line(error)}."


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """Its result and its shortest time. It must end on the CPU, or a GPU may still be busy."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)
