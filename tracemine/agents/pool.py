"""Threads that do jobs, and a wall-clock deadline on each call that a job makes to the user's code.

A job makes its calls on its own thread, since handing each to another would cost as much as grading a fast trial. So
the deadline is kept from outside: a worker whose call is overdue is abandoned, and a new one takes its place.
"""

import ctypes
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import Event, Lock, Thread, current_thread
from typing import NamedTuple, Protocol

_TICK = 0.02


class Job(Protocol):
    def run(self) -> None: ...

    def give_up(self, reason: str) -> None:
        """Conclude the job, on another thread, after a call in `run` missed its deadline."""


class _Call(NamedTuple):
    due: float
    reason: str
    cancel: Callable[[], object] | None


class _Abandoned(BaseException):
    """Ends the thread of an overdue call. Not an Exception, so that an agent's own retry loop lets it through."""


class _Worker(Thread):
    def __init__(self, work: Callable[["_Worker"], None]) -> None:
        super().__init__(target=work, args=(self,), daemon=True)
        self.lock = Lock()
        self.job: Job | None = None
        self.call: _Call | None = None
        self.abandoned = False

    def abandon(self, now: float) -> _Call | None:
        """End the call in progress if it is due by now, and return it."""
        with self.lock:
            if (call := self.call) is None or call.due > now:
                return None
            self.call, self.abandoned = None, True
            if call.cancel:
                call.cancel()
            else:
                # Python cannot kill a thread, but can have it raise at its next instruction.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self.ident or 0), ctypes.py_object(_Abandoned)
                )
            return call


@contextmanager
def deadline(seconds: float, reason: str, cancel: Callable[[], object] | None = None) -> Iterator[None]:
    """Have the current job given up, for this reason, if the block is not done in time."""
    worker = current_thread()
    assert isinstance(worker, _Worker), "only a job in a Pool has a deadline"
    worker.call = _Call(time.monotonic() + seconds, reason, cancel)
    try:
        yield
    finally:
        with worker.lock:
            worker.call = None
        if worker.abandoned:
            raise _Abandoned


class Pool:
    """Does jobs until they are done or one raises. `tick` is called on the caller's thread meanwhile."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._lock = Lock()
        self._changed = Event()
        self._jobs: Iterator[Job] = iter(())
        self._workers: set[_Worker] = set()
        self._abandoned: list[_Worker] = []
        self._failure: BaseException | None = None

    def work(self, jobs: Iterable[Job], concurrency: int) -> None:
        """Return when all are done. After an exception the jobs under way finish, no more begin, and it is raised."""
        self._jobs = iter(jobs)
        try:
            for _ in range(concurrency):
                self._hire()
            while self._workers:
                self._changed.wait(_TICK)
                self._changed.clear()
                for worker in list(self._workers):
                    if (call := worker.abandon(time.monotonic())) and worker.job:
                        self._abandoned.append(worker)
                        self._hire(partial(worker.job.give_up, call.reason))
                        self._workers.discard(worker)
                self._tick()
        finally:
            self._jobs = iter(())
            for worker in list(self._workers):
                worker.abandon(float("inf"))
        if self._failure:
            raise self._failure

    def settle(self, seconds: float) -> bool:
        """Wait for the overdue calls to really end, and tell whether they all did."""
        due = time.monotonic() + seconds
        for worker in self._abandoned:
            worker.join(max(0, due - time.monotonic()))
        self._abandoned = [worker for worker in self._abandoned if worker.is_alive()]
        return not self._abandoned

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
        with self._lock:
            return None if self._failure else next(self._jobs, None)
