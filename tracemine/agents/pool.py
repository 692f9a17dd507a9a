"""Threads that do jobs, and a wall-clock deadline on each call that a job makes to the user's code.

A job makes its calls on its own thread, since handing each to another would cost as much as grading a fast trial. So
the deadline is kept from outside: a worker whose call is overdue is abandoned, and a new one takes its place.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from threading import Event, Lock, Thread, current_thread
from typing import Protocol

from tracemine.agents.worker.calling import OURS, Abandoned, raise_in

_TICK = 0.05


class Job(Protocol):
    def run(self) -> None: ...

    def give_up(self, reason: str) -> None:
        """Conclude the job, on another thread, after a call in `run` missed its deadline."""


class Deadline:
    """Has the current job given up, for this reason, if the `with` block is not done in time."""

    def __init__(self, seconds: float, reason: str, cancel: Callable[[], object] | None = None) -> None:
        worker = current_thread()
        assert isinstance(worker, _Worker), "only a job in a Pool has a deadline"
        self.due, self.reason, self.cancel, self._worker = time.monotonic() + seconds, reason, cancel, worker

    def __enter__(self) -> None:
        self._worker.deadline = self
        if self._worker.abandoned:
            self.__exit__()

    def __exit__(self, *exception: object) -> None:
        with self._worker.lock:
            self._worker.deadline = None
        if self._worker.abandoned:
            raise Abandoned


class _Worker(Thread):
    def __init__(self, work: Callable[["_Worker"], None]) -> None:
        super().__init__(target=work, args=(self,), name=f"{OURS}pool", daemon=True)
        self.lock = Lock()
        self.job: Job | None = None
        self.deadline: Deadline | None = None
        self.abandoned = False

    def abandon(self, now: float) -> Deadline | None:
        """End the call in progress if it is due by now, and return its deadline."""
        with self.lock:
            if (missed := self.deadline) is None or missed.due > now:
                return None
            self.deadline, self.abandoned = None, True
            if missed.cancel:
                missed.cancel()
            else:
                raise_in(self)
            return missed


class Pool:
    """Does jobs until they are done or one raises. `tick` is called on the caller's thread meanwhile.

    If that thread is interrupted, `last_call` comes before the calls under way are ended, which may end their process.
    """

    def __init__(self, tick: Callable[[], None], last_call: Callable[[], None] = lambda: None) -> None:
        self._tick, self._last_call = tick, last_call
        self._changed = Event()
        # No lock guards this: workers that once queue for a lock go on taking turns at it, a thread switch a job.
        self._jobs: deque[Callable[[], Job]] = deque()
        self._workers: set[_Worker] = set()
        self._abandoned: list[_Worker] = []
        self._failure: BaseException | None = None

    def work(self, jobs: Iterable[Callable[[], Job]], concurrency: int) -> None:
        """Make and do each job. After an exception the jobs under way finish, no more begin, and it is raised."""
        self._jobs = deque(jobs)
        try:
            for _ in range(min(concurrency, len(self._jobs))):
                self._hire()
            while self._workers:
                self._changed.wait(_TICK)
                self._changed.clear()
                for worker in list(self._workers):
                    if (missed := worker.abandon(time.monotonic())) and worker.job:
                        self._abandoned.append(worker)
                        self._hire(partial(worker.job.give_up, missed.reason))
                        self._workers.discard(worker)
                self._tick()
        finally:
            self._jobs.clear()
            if going := list(self._workers):
                self._cut_short(going)
        if self._failure:
            raise self._failure

    def settle(self, seconds: float) -> bool:
        """Wait for the overdue calls to really end, and tell whether they all did."""
        due = time.monotonic() + seconds
        for worker in self._abandoned:
            worker.join(max(0, due - time.monotonic()))
        self._abandoned = [worker for worker in self._abandoned if worker.is_alive()]
        return not self._abandoned

    def _cut_short(self, workers: list[_Worker]) -> None:
        for worker in workers:
            worker.abandoned = True
        try:
            self._last_call()
        finally:
            for worker in workers:
                worker.abandon(float("inf"))

    def _hire(self, first: Callable[[], None] | None = None) -> None:
        worker = _Worker(partial(self._work, first))
        self._workers.add(worker)
        worker.start()

    def _work(self, first: Callable[[], None] | None, worker: _Worker) -> None:
        try:
            if first:
                first()
            while job := self._next():
                worker.job = job
                job.run()
        except BaseException as failure:
            if not worker.abandoned:
                self._failure = self._failure or failure
        if not worker.abandoned:
            self._workers.discard(worker)
            self._changed.set()

    def _next(self) -> Job | None:
        try:
            make = self._jobs.popleft()
        except IndexError:
            return None
        return None if self._failure else make()
