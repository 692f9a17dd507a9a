"""Calling the user's function, sync or async, and telling when nothing that it started is left."""

import dataclasses
import enum
import json
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import Future

OURS = "tracemine-"
"""Starts the name of each thread that is not the user's."""

_PACKAGE = str(Path(__file__).parents[2])
_loop_lock = Lock()
loops: list["_Loop"] = []
"""One for the whole process, since an async client that a module holds works only on its first."""


class Abandoned(BaseException):
    """Ends the thread of an overdue call. Not an Exception, so that an agent's own retry loop lets it through."""


def raise_in(thread: Thread, kind: type[BaseException] = Abandoned) -> None:
    """Python cannot kill a thread, but can have it raise at its next instruction."""
    import ctypes

    send, target, own = ctypes.pythonapi.PyThreadState_SetAsyncExc, thread.ident or 0, threading.get_ident()
    with suppress(Abandoned):
        send(ctypes.c_ulong(target), ctypes.py_object(kind))
        # Under coverage or a debugger, Python 3.11 now spins in every thread until one has taken such an exception,
        # and the target may be blocked for good. So this thread takes one too.
        send(ctypes.c_ulong(own), ctypes.py_object(Abandoned))
        while True:
            pass


def on_loop(pending: Awaitable[Any]) -> "Future[Any]":
    import asyncio

    async def guarded() -> Any:
        try:
            return await pending
        except SystemExit as error:
            # Left alone, it would end the loop under every other trial.
            raise RuntimeError(f"sys.exit({error.code!r}) was called") from None

    with _loop_lock:
        if not loops:
            loops.append(_Loop())
    return asyncio.run_coroutine_threadsafe(guarded(), loops[0].loop)


class _Loop:
    """An event loop on a thread of its own, which can tell when nothing is left to do."""

    name = f"{OURS}loop"

    def __init__(self) -> None:
        import asyncio
        from concurrent.futures import Future, ThreadPoolExecutor

        jobs: set[Future[Any]] = set()

        class Executor(ThreadPoolExecutor):
            def submit(self, *args: Any, **kwargs: Any) -> Future[Any]:
                jobs.add(job := super().submit(*args, **kwargs))
                job.add_done_callback(jobs.discard)
                return job

        self.loop, self._jobs = asyncio.new_event_loop(), jobs
        # It makes threads only as they are needed, and the default of a few would hold back the trials.
        self.loop.set_default_executor(Executor(1024, thread_name_prefix=self.name))
        self.thread = Thread(target=self.loop.run_forever, name=self.name, daemon=True)
        self.thread.start()

    def holds(self, test: Callable[[], bool], seconds: float) -> bool:
        """Tell whether the loop gets round to the test in time, and it passes."""
        import asyncio
        from concurrent import futures

        async def look() -> bool:
            return test()

        with suppress(futures.TimeoutError):
            return asyncio.run_coroutine_threadsafe(look(), self.loop).result(seconds)
        return False

    def is_idle(self) -> bool:
        import asyncio

        def look() -> bool:
            # asyncio has no public list of its callbacks and timers. Of another kind of loop, nothing is known.
            waiting = (handle for name in ("_ready", "_scheduled") for handle in getattr(self.loop, name))
            is_busy = self._jobs or len(asyncio.all_tasks()) > 1 or not isinstance(self.loop, asyncio.BaseEventLoop)
            return not is_busy and all(handle.cancelled() for handle in waiting)

        return self.holds(look, 0.05)


def is_idle(threads_before: set[Thread]) -> bool:
    def is_alone() -> bool:
        started = set(threading.enumerate()) - threads_before
        return all(thread.name.startswith(OURS) for thread in started) and not _has_children()

    # Twice, since a thread and the loop can each hand work to the other just before they finish.
    return is_alone() and all(loop.is_idle() for loop in loops) and is_alone()


def resting_threads() -> set[Thread]:
    """Return the threads of our event loop, if nothing is left for them to do."""
    ours = {thread for thread in threading.enumerate() if thread.name.startswith(_Loop.name)}
    return ours if all(loop.is_idle() for loop in loops) else set()


def _has_children() -> bool:
    """Where the system cannot say, there may be some."""
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def described(error: BaseException) -> tuple[str, str]:
    """Return an exception's words, whole so that their secrets can still be found, and where it was raised."""
    import traceback

    # A task group's own words say only that something in it failed.
    while type(error).__name__.endswith("ExceptionGroup") and (inner := getattr(error, "exceptions", ())):
        error = inner[0].with_traceback(inner[0].__traceback__ or error.__traceback__)
    file, line, *_ = traceback.extract_tb(error.__traceback__)[-1]
    ours = file.startswith((_PACKAGE, "<frozen")) or Path(file).name == "pkgutil.py"
    told: Any = traceback.TracebackException.from_exception(error, limit=0)
    # Notes, such as LangGraph adds, would come last.
    told.__notes__ = None
    words = [*told.format_exception_only()][-1].encode(errors="replace").decode()
    return words, "" if ours else f" ({Path(file).name}:{line})"


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        with suppress(Exception):
            return value.model_dump(mode="json", by_alias=True)
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, set | frozenset | Iterator):
        return list(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


_ENCODER = json.JSONEncoder(default=_as_json)


def encoded(result: Any) -> bytes:
    """Return one line of JSON, or raise TypeError, ValueError or RecursionError."""
    return _ENCODER.encode(result).encode()


def join_trace(traceparent: str) -> None:
    """Have the spans of an agent that uses OpenTelemetry, as Langfuse's SDK does, join the trial's trace."""
    if "opentelemetry.trace" in sys.modules:
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
