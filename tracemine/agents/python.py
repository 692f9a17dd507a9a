"""A function that was handed to `tracemine.run`, sync or async, which is called in this process."""

import inspect
import threading
from collections.abc import Callable
from contextvars import Context
from typing import Any

from pydantic_core import from_json, to_json

from tracemine import limits
from tracemine.agents.connection import AGENT, TOO_BIG, CallError, Connection, Request, not_json, raised
from tracemine.agents.pool import Deadline
from tracemine.agents.worker import calling, spans
from tracemine.agents.worker.loading import Refused
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.custom import UserCheck
from tracemine.replay import replaying


class FunctionConnection(Connection):
    def __init__(self, role: str, timeout: float, function: Callable[..., Any], project: Project) -> None:
        super().__init__(role, timeout)
        if role == AGENT and (tools := project.settings.tools).replay:
            from tracemine.agents.worker.frameworks import prepare

            try:
                function, self.stubbed = prepare(function, False, tools.replay, tools.run)
            except Refused as error:
                raise InputError(str(error)) from None
        self._threads_before = set(threading.enumerate())
        self.is_decorated = isinstance(function, UserCheck)
        self._function = function.respond if isinstance(function, UserCheck) else function

    def is_idle(self) -> bool:
        return calling.is_idle(self._threads_before)

    def send(self, request: Request, traceparent: str) -> bytes:
        try:
            # A new context and a copy of the request, so that no change to them reaches the next trial.
            with spans.span_names(traceparent) as traced:
                result = Context().run(self._call, from_json(to_json(request)), traceparent)
        except calling.Abandoned:
            raise
        except BaseException as error:
            raise CallError(f"raised {raised(*calling.described(error))}") from None
        try:
            data = calling.encoded(spans.noted(result, traced, request))
        except (TypeError, ValueError, RecursionError) as error:
            raise not_json(str(error)) from None
        if len(data) > limits.REPLY_BYTES:
            raise CallError(TOO_BIG)
        return data

    def close(self) -> None:
        """There is nothing to release."""

    def _call(self, request: Request, traceparent: str) -> Any:
        calling.join_trace(traceparent)
        with replaying(request):
            with Deadline(self.timeout, self.overdue):
                result = self._function(request)
            if isinstance(result, dict) or not inspect.isawaitable(result):
                return result
            future = calling.on_loop(result)
            with Deadline(self.timeout, self.overdue, future.cancel):
                return future.result()
