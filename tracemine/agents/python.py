"""The user's code as a Python function, sync or async, in this process."""

import inspect
import json
import pkgutil
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from contextvars import Context
from functools import partial
from pathlib import Path
from threading import Lock, Thread
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_json, to_jsonable_python

from tracemine import limits
from tracemine.agents.connection import TOO_BIG, CallError, Connection, Request
from tracemine.agents.pool import Abandoned, Deadline
from tracemine.errors import InputError
from tracemine.replay import replaying
from tracemine.text import excerpt

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_ENCODER = json.JSONEncoder(default=partial(to_jsonable_python, fallback=str))
_loop_lock = Lock()
_loops: list["AbstractEventLoop"] = []


class PythonConnection(Connection):
    def __init__(self, role: str, timeout: float, target: str, root: Path) -> None:
        super().__init__(role, timeout)
        self._threads_before, self._is_async = set(threading.enumerate()), False
        self._function = _load(role, target, root)

    @property
    def is_idle(self) -> bool:
        """The function has left no thread behind that could yet call a tool. Of an event loop, that is never known."""
        started = set(threading.enumerate()) - self._threads_before
        return not self._is_async and all(type(thread).__module__ == Deadline.__module__ for thread in started)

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

        self._is_async = True

        async def guarded() -> Any:
            try:
                return await pending
            except SystemExit as error:
                # Left alone, it would end the loop under every other trial.
                raise RuntimeError(f"sys.exit({error.code!r}) was called") from None

        # One loop for the whole process, since an async client that a module holds works only on its first.
        with _loop_lock:
            if not _loops:
                _loops.append(asyncio.new_event_loop())
                Thread(target=_loops[0].run_forever, daemon=True).start()
        future = asyncio.run_coroutine_threadsafe(guarded(), _loops[0])
        with Deadline(self.timeout, self.overdue, future.cancel):
            return future.result()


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
    ours = place.filename in (__file__, pkgutil.__file__) or place.filename.startswith("<frozen")
    where = "" if ours else f" ({Path(place.filename).name}:{place.lineno})"
    words = excerpt(traceback.format_exception_only(error)[-1], 300)
    return f"{words}{where}".encode(errors="replace").decode()


def _join_trace(traceparent: str) -> None:
    """Have the spans of an agent that uses OpenTelemetry, as Langfuse's SDK does, join the trial's trace."""
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context.attach(TraceContextTextMapPropagator().extract({"traceparent": traceparent}))
