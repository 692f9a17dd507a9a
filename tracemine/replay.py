"""The agent's half of replay: a decorator that has a tool's recorded result served in place of calling it.

    from tracemine.replay import replayable, replaying

    @replayable
    def create_refund(order_id: str) -> dict: ...

    def handle(request: dict) -> dict:
        with replaying(request):    # not needed for an agent set as `python = "module:function"`
            ...

It acts only under TRACEMINE_REPLAY=1, so nobody can feed a production agent forged results. It imports only the
standard library, so the file may be copied into a project that does not depend on tracemine.
"""

import functools
import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast, overload

Tool = TypeVar("Tool", bound=Callable[..., Any])

SWITCH = "TRACEMINE_REPLAY"

_tools_url: ContextVar[str | None] = ContextVar("tools_url")


class ToolError(Exception):
    """The recording says that the call failed."""


class ReplayError(Exception):
    """No recording could be served. The live tool was not called."""


@contextmanager
def replaying(request: Mapping[str, Any]) -> Iterator[None]:
    """Serve the tools called in this block from the request's tools_url, or live if it has none."""
    token = _tools_url.set(request.get("tools_url") if _is_on() else None)
    try:
        yield
    finally:
        _tools_url.reset(token)


@overload
def replayable(tool: Tool, /) -> Tool: ...
@overload
def replayable(*, name: str) -> Callable[[Tool], Tool]: ...
def replayable(tool: Any = None, /, *, name: str | None = None) -> Any:
    """Make a function or method, sync or async, replayable under its own name or the one given."""
    if tool is None:
        return lambda tool: _wrap(tool, name or tool.__name__)
    return _wrap(tool, tool.__name__)


def _wrap(tool: Tool, name: str) -> Tool:
    @functools.wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        url = _current_url(name)
        return _fetch(url, name, _arguments(tool, args, kwargs)) if url else tool(*args, **kwargs)

    @functools.wraps(tool)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        import asyncio

        if url := _current_url(name):
            return await asyncio.to_thread(_fetch, url, name, _arguments(tool, args, kwargs))
        return await tool(*args, **kwargs)

    return cast(Tool, call_async if inspect.iscoroutinefunction(tool) else call)


def _is_on() -> bool:
    return os.environ.get(SWITCH) == "1"


def _current_url(name: str) -> str | None:
    try:
        return _tools_url.get()
    except LookupError:
        if not _is_on():
            return None
    # A new thread does not inherit the trial, and going live from there could refund a real order.
    raise ReplayError(
        f"{name} was called outside a trial while {SWITCH}=1. Wrap the request in `with replaying(request):`,"
        " and start threads with contextvars.copy_context().run."
    )


def _arguments(tool: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    signature = inspect.signature(tool)
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for key, value in bound.arguments.items():
        if signature.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
            named.update(value)
        elif key not in ("self", "cls"):
            named[key] = value
    return named


def _plain(value: Any) -> Any:
    import dataclasses
    import enum

    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.value if isinstance(value, enum.Enum) else str(value)


def _fetch(url: str, name: str, args: dict[str, Any]) -> Any:
    from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request

    # The default opener would follow proxy settings and redirects, and open file: URLs.
    opener = OpenerDirector()
    opener.add_handler(HTTPSHandler() if url.startswith("https:") else HTTPHandler())
    body = json.dumps({"name": name, "args": args}, default=_plain).encode()
    try:
        with opener.open(Request(url, body, {"Content-Type": "application/json"}), timeout=60) as response:
            status, served = response.status, json.load(response)
    except OSError as error:
        raise ReplayError(f"{name} could not be replayed: {error}") from None
    if status != 200:
        raise ReplayError(f"{name} could not be replayed: {served['error']}")
    if "error" in served:
        raise ToolError(served["error"])
    return served["result"]
