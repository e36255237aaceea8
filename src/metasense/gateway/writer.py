"""The one thread that changes the state. Requests that wait together share one commit."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from metasense.errors import MetasenseError
from metasense.gateway.journal import Journal, JournalError
from metasense.gateway.refusal import Refusal
from metasense.gateway.state import OwnClasses, State

T = TypeVar("T")
# Start-up applies at most this many events, however long the journal is.
EVENTS_BETWEEN_SNAPSHOTS = 1000
_LARGEST_BATCH = 256
_IDLE_SECONDS = 0.2  # between looks at what other replicas have written
log = logging.getLogger(__name__)


class _Job(NamedTuple):
    work: Callable[[State], Any]
    writes: bool
    done: Future[Any]


class Writer:
    """Runs functions of the state in turn, and answers for each once its events are on the disk.

    A function that raises a `Refusal` must not have changed anything. After any other error, the
    state in memory may be ahead of the journal, so it is read again.

    Attributes:
        state: Other threads may read its totals, and have its arbiter ask experts.
        failure: Why the last write failed, or None if it succeeded.
    """

    def __init__(self, journal: Journal, classes: OwnClasses) -> None:
        self._journal, self._classes = journal, classes
        with journal.reading():
            self.state = State(journal, classes)
        self.failure: str | None = None
        self._is_stale = False
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="journal", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[State], T], *, writes: bool = True) -> Future[T]:
        done: Future[T] = Future()
        done.set_running_or_notify_cancel()  # a caller that leaves cannot take it back
        self._jobs.put(_Job(work, writes, done))
        return done

    async def write(self, work: Callable[[State], T]) -> T:
        return await asyncio.wrap_future(self.submit(work))

    async def read(self, work: Callable[[State], T]) -> T:
        """It sees all that any replica has acknowledged."""
        return await asyncio.wrap_future(self.submit(work, writes=False))

    async def check(self) -> None:
        """Raise if the journal has failed, and still cannot be written."""
        if self.failure:
            await self.write(lambda state: state.journal.probe())

    def close(self) -> None:
        self._jobs.put(None)
        self._thread.join()
        self._journal.close()

    def _serve(self) -> None:
        while True:
            taken = self._take()
            jobs = [job for job in taken if job is not None]
            while rest := self._run(jobs):
                jobs = rest
            if None in taken:
                return
            if self.state.totals.position - self.state.snapshot_at >= EVENTS_BETWEEN_SNAPSHOTS:
                self._save_snapshot()

    def _take(self) -> list[_Job | None]:
        taken: list[_Job | None] = []
        with suppress(queue.Empty):
            taken.append(self._jobs.get(timeout=_IDLE_SECONDS))
            while len(taken) < _LARGEST_BATCH:
                taken.append(self._jobs.get_nowait())
        return taken

    def _run(self, jobs: list[_Job]) -> list[_Job]:
        """One transaction. Gives the jobs that must run again, because another one broke it."""
        writes = any(job.writes for job in jobs)
        results: list[Any] = []
        running = None
        try:
            self._reload_if_stale()
            with self._journal.writing() if writes else self._journal.reading():
                self.state.catch_up()
                for running in jobs:
                    try:
                        results.append(running.work(self.state))
                    except Refusal as refusal:
                        results.append(refusal)
                running = None
        except Exception as error:  # a user's own policy may raise anything
            self._is_stale = True
            if running and not isinstance(error, JournalError):
                running.done.set_exception(error)
                return [job for job in jobs if job is not running]
            return self._fail(jobs, error)
        if writes and self.failure:
            self.failure = None
            log.info("The journal in %s works again.", self._journal.title)
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, Refusal):
                job.done.set_exception(result)
            else:
                job.done.set_result(result)
        return []

    def _fail(self, jobs: list[_Job], error: Exception) -> list[_Job]:
        """Fail the writes. Reads may still work, as on a full disk, so they get a try alone."""
        cause = str(error) if isinstance(error, MetasenseError) else f"{error!r}."
        if not self.failure:
            log.warning("%s Requests are refused until it works again.", cause)
        self.failure = cause
        writes = [job for job in jobs if job.writes]
        for job in writes or jobs:
            job.done.set_exception(JournalError(cause))
        return [job for job in jobs if writes and not job.writes]

    def _reload_if_stale(self) -> None:
        if self._is_stale:
            with self._journal.reading():
                self.state = State(self._journal, self._classes)
            self._is_stale = False

    def _save_snapshot(self) -> None:
        if self._is_stale or self.failure:
            return
        try:
            with self._journal.writing():
                self.state.save_snapshot()
        except MetasenseError as error:
            # Nothing is lost, since the events are all there. It is tried again later.
            self.state.snapshot_at = self.state.totals.position
            log.warning("No snapshot was saved, so the next start is slower. %s", error)
