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

import dataclasses
import enum
import functools
import inspect
import json
import os
import re
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast, get_type_hints, overload

Tool = TypeVar("Tool", bound=Callable[..., Any])

SWITCH = "TRACEMINE_REPLAY"
NOTE = "TRACEMINE_REPLAY_NOTE"
"""Names a file with the latest tools_url, where a child process looks up whom to tell of a call that it refused."""

servers_here: dict[tuple[int, str], Callable[[str, bytes], tuple[int, dict[str, Any]]]] = {}
"""Replay servers that need no HTTP, by process and address. A forked child must not be answered by its copy of one."""


@dataclasses.dataclass
class _Block:
    """One `with replaying(...)`. A thread, task or forked process that it starts may hold it long after its end."""

    url: str | None
    follows: str | None
    """The latest tools_url when it began."""
    open_in: int | None = dataclasses.field(default_factory=os.getpid)

    def may_go_live(self) -> bool:
        """A worker that outlives a live block, such as the agent's import, may since be working for a replayed one."""
        return self.open_in == os.getpid() or self.follows == _latest()


_block: ContextVar[_Block | None] = ContextVar("block", default=None)
_latest_url: str | None = None
_has_tools = False


class ToolError(Exception):
    """The recording says that the call failed."""


class ReplayError(Exception):
    """No recording could be served. The live tool was not called."""


@contextmanager
def replaying(request: Mapping[str, Any]) -> Iterator[None]:
    """Serve the tools called in this block from the request's tools_url, or live if it has none."""
    outer = _block.get()
    url = request.get("tools_url", outer and outer.url) if _is_on() else None
    _guard_children()
    acknowledged = url and _begin(url)
    token = _block.set(block := _Block(url, url or _latest()))
    try:
        yield
    finally:
        block.open_in = None
        _block.reset(token)
        if url and not acknowledged:
            # The tools may have been defined inside the block.
            _acknowledge(url)


@overload
def replayable(tool: Tool, /) -> Tool: ...
@overload
def replayable(
    *, name: str | None = None, ignore: Collection[str] = (), record: Collection[str] = ()
) -> Callable[[Tool], Tool]: ...
def replayable(
    tool: Any = None, /, *, name: str | None = None, ignore: Collection[str] = (), record: Collection[str] = ()
) -> Any:
    """Make a function or method, sync or async, replayable under its own name or the one given.

    Only the model's arguments are recorded. Name in `ignore` and `record` any that are taken for the wrong kind.
    """

    def decorate(tool: Tool) -> Tool:
        return _wrap(tool, name or tool.__name__, _Arguments(tool, ignore, record))

    return decorate if tool is None else decorate(tool)


def _wrap(tool: Tool, name: str, arguments: "_Arguments") -> Tool:
    global _has_tools
    _has_tools = True

    @functools.wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        url = _current_url(name)
        return _fetch(url, name, *arguments.of(args, kwargs)) if url else tool(*args, **kwargs)

    @functools.wraps(tool)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        import asyncio

        if url := _current_url(name):
            return await asyncio.to_thread(_fetch, url, name, *arguments.of(args, kwargs))
        return await tool(*args, **kwargs)

    return cast(Tool, call_async if inspect.iscoroutinefunction(tool) else call)


def follow_threads() -> None:
    """Have each new thread, and each job given to a thread pool, keep the trial that started it."""
    from concurrent.futures import ThreadPoolExecutor

    start, submit = threading.Thread.start, cast(Any, ThreadPoolExecutor.submit)

    def within(block: _Block | None, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = _block.set(block)
        try:
            return work(*args, **kwargs)
        finally:
            _block.reset(token)

    @functools.wraps(start)
    def starting(thread: Any) -> None:
        if block := _block.get():
            thread.run = functools.partial(within, block, thread.run)
        start(thread)

    @functools.wraps(submit)
    def submitting(pool: Any, work: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, within, _block.get(), work, *args, **kwargs)

    threading.Thread.start, ThreadPoolExecutor.submit = starting, submitting  # type: ignore[method-assign, assignment]


def _is_on() -> bool:
    """When a run from Python ends, the switch goes off for all but the threads that may still be working for it."""
    block = _block.get()
    is_straggler = getattr(threading.current_thread(), SWITCH, False) or bool(block and block.url)
    return is_straggler or os.environ.get(SWITCH) == "1"


def _begin(url: str) -> bool:
    global _latest_url
    _latest_url = url
    with suppress(KeyError, OSError), Path(os.environ[NOTE]).open("r+b", buffering=0) as note:
        note.write(f"{url}\n".encode())
    return _acknowledge(url)


def _acknowledge(url: str) -> bool:
    """Say that this trial's calls will be fetched, which only a process with replayable tools can promise."""
    if _has_tools:
        _post(url, {"acknowledge": True}, "The trial")
    return _has_tools


def _current_url(name: str) -> str | None:
    block = _block.get()
    if block and block.url:
        return block.url
    if not _is_on() or (block and block.may_go_live()):
        return None
    # A new thread or process does not inherit the trial, and going live from there could refund a real order.
    if url := _latest():
        # The agent may well catch the exception.
        with suppress(ReplayError):
            _post(url, {"name": name, "outside_trial": True}, name)
    raise ReplayError(
        f"{name} was called outside a trial while {SWITCH}=1. Wrap the request in `with replaying(request):`,"
        " and hand each job to a thread with contextvars.copy_context().run."
    )


def _latest() -> str | None:
    with suppress(KeyError, OSError), Path(os.environ[NOTE]).open(encoding="utf-8") as note:
        return note.readline().strip() or _latest_url
    return _latest_url


def _guard_children() -> None:
    """Hand the switch even to a child process that is given an environment of its own, as an MCP server is."""
    if os.environ.get(SWITCH) != "1":
        return
    if NOTE not in os.environ:
        import atexit
        import tempfile

        with suppress(OSError):
            descriptor, path = tempfile.mkstemp(prefix="tracemine-replay-")
            os.close(descriptor)
            os.environ[NOTE] = path
            atexit.register(_remove_note, path, os.getpid())
    _extend_popen()


def _remove_note(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            Path(path).unlink()


def _extend_popen() -> None:
    import subprocess

    if hasattr(start := subprocess.Popen.__init__, SWITCH):
        return

    @functools.wraps(start)
    def guarded(*args: Any, **kwargs: Any) -> None:
        given = kwargs.get("env")
        if _is_on() and (given is not None or os.environ.get(SWITCH) != "1"):
            note = {NOTE: os.environ[NOTE]} if NOTE in os.environ else {}
            kwargs["env"] = {**(os.environ if given is None else given), **note, SWITCH: "1"}
        start(*args, **kwargs)

    setattr(guarded, SWITCH, guarded)
    subprocess.Popen.__init__ = guarded  # type: ignore[method-assign]


def _fetch(url: str, name: str, args: dict[str, Any], misfit: TypeError | None) -> Any:
    if misfit:
        # The real tool would raise this too, but the attempt counts.
        _post(url, {"name": name, "args": args, "failed": f"TypeError: {misfit}"}, name)
        raise misfit
    served = _post(url, {"name": name, "args": args}, name)
    if "error" in served:
        raise ToolError(served["error"])
    return served["result"]


def _post(url: str, message: dict[str, Any], subject: str) -> dict[str, Any]:
    send = servers_here.get((os.getpid(), url.rpartition("/")[0]), _over_http)
    try:
        status, served = send(url, json.dumps(message).encode())
    except (OSError, ValueError) as error:
        raise ReplayError(f"{subject} could not be replayed: {error}") from None
    if status != 200:
        raise ReplayError(f"{subject} could not be replayed: {served['error']}")
    return served


def _over_http(url: str, body: bytes) -> tuple[int, dict[str, Any]]:
    from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, Request

    # The default opener would follow proxy settings and redirects, and open file: URLs.
    opener = OpenerDirector()
    opener.add_handler(HTTPSHandler() if url.startswith("https:") else HTTPHandler())
    with opener.open(Request(url, body, {"Content-Type": "application/json"}), timeout=60) as response:
        return response.status, json.load(response)


_INJECTED_TYPE = r"Injected\w*|RunContext\w*|ToolContext|CallbackContext|Context|RunnableConfig|ToolRuntime|Depends"
_INJECTED_NAME = (
    r"self|cls|ctx|deps|(tool|run|callback)_context|run_manager|callbacks|tool_call_id"
    r"|cookies?|credentials|api_key|(access|auth)_token"
)
_CARRIER_NAME = r"(\w+_)?(ctx|context|deps|dependencies|session|state|runtime|client|auth|config|request|req)"
"""Text or a number under such a name may be the model's. A structure is the program's."""
_CREDENTIAL = r"(?i)cookie|token|secret|passw|credential|authorization|api_?key|headers"
_SPELT_AS_TEXT = ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "uuid", "pydantic", "pydantic_core")


class _Arguments:
    """Tells what the model passed to a tool from what the program added, which may hold anybody's secrets."""

    def __init__(self, tool: Callable[..., Any], ignore: Collection[str], record: Collection[str]) -> None:
        self._tool = tool
        self._ignore, self._record = ({names} if isinstance(names, str) else set(names) for names in (ignore, record))
        if named := self._ignore | self._record:
            takes_any = any(one.kind is one.VAR_KEYWORD for one in self._signature.parameters.values())
            if not takes_any and (unknown := named.difference(self._signature.parameters)):
                raise TypeError(f"{tool.__name__} has no argument {min(unknown)}; correct it in @replayable(...)")

    def of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], TypeError | None]:
        """Return the model's arguments as JSON values, and why the call does not fit the tool, if it does not."""
        parameters, misfit = self._signature.parameters, None
        try:
            passed = dict(self._signature.bind(*args, **kwargs).arguments)
            for key in [key for key in passed if parameters[key].kind is inspect.Parameter.VAR_KEYWORD]:
                passed.update(passed.pop(key))
        except TypeError as error:
            passed, misfit = {**dict(zip(parameters, args, strict=False)), **kwargs}, error
        defaults = {key: one.default for key, one in parameters.items() if key not in passed and _is_harmless(one)}
        recorded = {}
        for key, value in {**passed, **defaults}.items():
            # What cannot be written as JSON did not come from the model, whose arguments were JSON.
            with suppress(Exception):
                if key in self._record or not (key in self._left_out or _is_context(key, value)):
                    recorded[key] = _plain(value)
        return recorded, misfit

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._tool)

    @functools.cached_property
    def _left_out(self) -> set[str]:
        hints = {key: one.annotation for key, one in self._signature.parameters.items()}
        # A postponed annotation may name what only a type checker imports. Its text then has to do.
        with suppress(Exception):
            hints |= get_type_hints(self._tool, include_extras=True)
        spelt = {
            key: re.sub(r"'[^']*'|\"[^\"]*\"", "", hint.strip("'\"") if isinstance(hint, str) else _spelt(hint))
            for key, hint in hints.items()
        }
        return self._ignore | {key for key, hint in spelt.items() if re.search(rf"\b({_INJECTED_TYPE})\b", hint)}


def _spelt(hint: Any) -> str:
    """Return the names in an annotation. The repr of a class would put its name in quotes."""
    parts = [*getattr(hint, "__args__", ()), *getattr(hint, "__metadata__", ())]
    kind = hint if isinstance(hint, type) else getattr(hint, "__origin__", type(hint))
    return " ".join([*(base.__name__ for base in getattr(kind, "__mro__", ())), *map(_spelt, parts)])


def _is_harmless(parameter: inspect.Parameter) -> bool:
    """Tell whether a default is a mere setting, such as `limit=10` or `currency="USD"`."""
    if isinstance(default := parameter.default, str):
        is_private = re.search(rf"{_CREDENTIAL}|key|user|{_CARRIER_NAME}", parameter.name)
        return not is_private and bool(re.fullmatch(r"[A-Za-z_ -]{0,16}", default))
    return default is None or isinstance(default, int | float | enum.Enum)


def _is_context(name: str, value: Any) -> bool:
    is_model = hasattr(value, "model_dump")
    kinds = rf"{_INJECTED_TYPE}|BaseSettings|\w*(Deps|Dependencies{'' if is_model else '|Context'})"
    if re.fullmatch(_INJECTED_NAME, name):
        return True
    if any(re.fullmatch(kinds, kind.__name__) for kind in type(value).__mro__):
        return True
    if not (carrier := re.fullmatch(_CARRIER_NAME, name)):
        return False
    plain = _plain(value)
    if not isinstance(plain, dict):
        return isinstance(plain, list) and any(isinstance(item, dict | list) for item in plain)
    # `request: RefundRequest` is a common way to declare a tool's arguments.
    is_declared = carrier[2] in ("request", "req", "config") and (is_model or dataclasses.is_dataclass(value))
    return not is_declared or any(re.search(_CREDENTIAL, key) for key in plain)


def _plain(value: Any) -> Any:
    """Return the JSON value that a framework made this from, or raise TypeError."""
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {str(_plain(key)): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item) for item in value]
    if hasattr(value, "model_dump"):
        return _plain(value.model_dump(mode="json"))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if (home := type(value).__module__).partition(".")[0] in _SPELT_AS_TEXT and home != "pydantic.fields":
        return str(value)
    raise TypeError(type(value).__name__)


_guard_children()
