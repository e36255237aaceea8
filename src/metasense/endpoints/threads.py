"""Make many calls at once, and stop them all at the first error."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import TypeVar

from tqdm import tqdm

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Job, threading.Event], Result],
    jobs: Sequence[Job],
    at_once: int,
    title: str | None = None,
) -> list[Result]:
    """The results in the jobs' order. With a title, a terminal shows the progress.

    `work` also gets an event, which is set after an error or an interrupt. Calls in flight are
    then waited for, since they are paid for and belong in the cache.
    """
    stop = threading.Event()

    def run(job: Job) -> Result:
        try:
            return work(job, stop)
        except BaseException:
            stop.set()
            raise

    pool = ThreadPoolExecutor(at_once)
    try:
        futures = [pool.submit(run, job) for job in jobs]
        hidden = None if title else True  # None hides it where there is no terminal
        for future in tqdm(as_completed(futures), title, len(jobs), leave=False, disable=hidden):
            error = future.exception()
            if error and not isinstance(error, CancelledError):
                raise error
        return [future.result() for future in futures]
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)
