"""The user's code as a Python function, sync or async, in this process."""

import inspect
import json
import os
import pkgutil
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import Context
from functools import partial
from pathlib import Path
from threading import Lock, Thread
from typing import Any

from pydantic_core import from_json, to_json, to_jsonable_python

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, Request
from tracemine.agents.pool import Abandoned, Deadline
from tracemine.errors import InputError
from tracemine.models.custom import UserCheck
from tracemine.replay import SWITCH, replaying
from tracemine.text import excerpt

_ENCODER = json.JSONEncoder(default=partial(to_jsonable_python, fallback=str))
_loop_lock = Lock()
_loops: list["_Loop"] = []


class PythonConnection(Connection):
    def __init__(self, role: str, timeout: float, target: str | Callable[..., Any], root: Path) -> None:
        super().__init__(role, timeout)
        self._threads_before = set(threading.enumerate())
        was_on = os.environ.get(SWITCH) == "1"
        function = target if callable(target) else _load(role, target, root)
        self.is_decorated = isinstance(function, UserCheck)
        self._function = function.respond if isinstance(function, UserCheck) else function
        if was_on:
            # The module may have loaded the application's .env over it.
            os.environ[SWITCH] = "1"

    def is_idle(self) -> bool:
        # Twice, since a thread and the loop can each hand work to the other just before they finish.
        return self._is_alone() and all(loop.is_idle() for loop in _loops) and self._is_alone()

    def _is_alone(self) -> bool:
        started = set(threading.enumerate()) - self._threads_before
        ours = (type(one).__module__ == Deadline.__module__ or one.name.startswith(_Loop.name) for one in started)
        return all(ours) and not _has_children()

    def send(self, request: Request, traceparent: str) -> bytes:
        try:
            # A new context and a copy of the request, so that no change to them reaches the next trial.
            result = Context().run(self._call, from_json(to_json(request)), traceparent)
        except Abandoned:
            raise
        except BaseException as error:
            raise CallError(f"raised {_described(error)}") from None
        try:
            data = _ENCODER.encode(result).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise CallError(f"returned something that is not JSON ({error})") from None
        if len(data) > limits.REPLY_BYTES:
            raise CallError(TOO_BIG)
        return data

    def close(self) -> None:
        """There is nothing to release."""

    def _call(self, request: Request, traceparent: str) -> Any:
        if "opentelemetry.trace" in sys.modules:
            _join_trace(traceparent)
        with replaying(request):
            with Deadline(self.timeout, self.overdue):
                result = self._function(request)
            return result if isinstance(result, dict) or not inspect.isawaitable(result) else self._await(result)

    def _await(self, pending: Awaitable[Any]) -> Any:
        import asyncio

        async def guarded() -> Any:
            try:
                return await pending
            except SystemExit as error:
                # Left alone, it would end the loop under every other trial.
                raise RuntimeError(f"sys.exit({error.code!r}) was called") from None

        # One loop for the whole process, since an async client that a module holds works only on its first.
        with _loop_lock:
            if not _loops:
                _loops.append(_Loop())
        future = asyncio.run_coroutine_threadsafe(guarded(), _loops[0].loop)
        with Deadline(self.timeout, self.overdue, future.cancel):
            return future.result()


class _Loop:
    """An event loop on a thread of its own, which can tell when nothing is left to do."""

    name = "tracemine-loop"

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
        self.loop.set_default_executor(Executor(thread_name_prefix=self.name))
        Thread(target=self.loop.run_forever, name=self.name, daemon=True).start()

    def is_idle(self) -> bool:
        import asyncio

        async def look() -> bool:
            # asyncio has no public list of its callbacks and timers. Of another kind of loop, nothing is known.
            waiting = (handle for name in ("_ready", "_scheduled") for handle in getattr(self.loop, name))
            is_busy = self._jobs or len(asyncio.all_tasks()) > 1 or not isinstance(self.loop, asyncio.BaseEventLoop)
            return not is_busy and all(handle.cancelled() for handle in waiting)

        with suppress(TimeoutError):
            return asyncio.run_coroutine_threadsafe(look(), self.loop).result(0.05)
        return False


def resting_threads() -> set[Thread]:
    """Return the threads of our event loop, if nothing is left for them to do."""
    ours = {thread for thread in threading.enumerate() if thread.name.startswith(_Loop.name)}
    return ours if all(loop.is_idle() for loop in _loops) else set()


def _has_children() -> bool:
    """Where the system cannot say, there may be some."""
    try:
        if hasattr(os, "waitid"):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _load(role: str, target: str, root: Path) -> Callable[[Request], Any]:
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    try:
        with replaying({}):
            function = pkgutil.resolve_name(target.replace(".py:", ":").replace("/", "."))
    except (Exception, SystemExit) as error:
        raise InputError(
            f'Cannot load {role} from "{target}": {_described(error)}\n'
            f"Write it as module:function, from {root}, and install tracemine in the environment that runs that code."
        ) from None
    if not callable(function):
        raise InputError(f'"{target}" is not a function. Name {role} as module:function.')
    return function  # type: ignore[no-any-return]


def _described(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    ours = place.filename in (__file__, pkgutil.__file__, inspect.getfile(UserCheck)) or place.filename.startswith(
        "<frozen"
    )
    where = "" if ours else f" ({Path(place.filename).name}:{place.lineno})"
    words = excerpt(traceback.format_exception_only(error)[-1], 300)
    return f"{words}{where}".encode(errors="replace").decode()


def _join_trace(traceparent: str) -> None:
    """Have the spans of an agent that uses OpenTelemetry, as Langfuse's SDK does, join the trial's trace."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
