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
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints, overload

Tool = TypeVar("Tool", bound=Callable[..., Any])

SWITCH = "TRACEMINE_REPLAY"
NOTE = "TRACEMINE_REPLAY_NOTE"
"""Names a file with the latest tools_url, where a child process looks up whom to tell of a call that it refused."""

servers_here: dict[tuple[int, str], Callable[[str, bytes], tuple[int, dict[str, Any]]]] = {}
"""Replay servers that need no HTTP, by process and address. A forked child must not be answered by its copy of one."""
defined: dict[tuple[str, str], Callable[..., Any]] = {}
"""The real function of each replayable tool, by the tool's name and the function's."""


@dataclasses.dataclass
class _Block:
    """One `with replaying(...)`. A thread, task or forked process that it starts may hold it long after its end."""

    url: str | None
    follows: str | None
    """The latest tools_url when it began."""
    calls: list[dict[str, Any]] | None = None
    open_in: int | None = dataclasses.field(default_factory=os.getpid)

    def may_go_live(self) -> bool:
        """A worker that outlives a live block, such as the agent's import, may since be working for a replayed one."""
        return self.open_in == os.getpid() or self.follows == _latest()


_block: ContextVar[_Block | None] = ContextVar("block", default=None)
_running: ContextVar[frozenset[str]] = ContextVar("running", default=frozenset())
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
    promise_replay()
    defined[name, f"{getattr(tool, '__module__', '')}:{getattr(tool, '__qualname__', '')}"] = tool

    def parts(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        def given() -> dict[str, Any]:
            recorded, misfit = arguments.of(args, kwargs)
            if misfit:
                # The real tool would raise this too, but the attempt counts.
                note_failure(name, recorded, misfit)
                raise misfit
            return recorded

        return name, given, lambda: tool(*args, **kwargs), functools.partial(as_returned_by, tool)

    @functools.wraps(tool)
    def call(*args: Any, **kwargs: Any) -> Any:
        return call_tool(*parts(args, kwargs))

    @functools.wraps(tool)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await call_tool_async(*parts(args, kwargs))

    return cast(Tool, call_async if inspect.iscoroutinefunction(tool) else call)


def promise_replay() -> None:
    """Have this process acknowledge its trials from now on."""
    global _has_tools
    _has_tools = True


def call_tool(name: str, arguments: Callable[[], Any], real: Callable[[], Any], shaped: Callable[[Any], Any]) -> Any:
    """Return a call's recorded result, as `shaped` makes it, or run the real tool where it may run."""
    call = _Call(name, arguments)
    if call.url and not (served := call.fetch()).get("run"):
        return shaped(_result(served))
    with call.running({name}):
        return call.returned(real())


async def call_tool_async(
    name: str,
    arguments: Callable[[], Any],
    real: Callable[[], Any],
    shaped: Callable[[Any], Any],
    is_agent: bool = False,
    also: str = "",
) -> Any:
    """An agent that is used as a tool always runs, and its own tools are replayed. `also` is another name for it."""
    import asyncio

    call = _Call(name, arguments)
    if call.url and not is_agent and not (served := await asyncio.to_thread(call.fetch)).get("run"):
        return shaped(_result(served))
    with call.running(set() if is_agent else {name, also}):
        return call.returned(await real())


class _Call:
    """One call of a tool. Of a tool that is wrapped twice, as by a framework and a decorator, the outer one counts."""

    def __init__(self, name: str, arguments: Callable[[], Any]) -> None:
        is_inner, block = name in _running.get(), _block.get()
        self.url = None if is_inner else _current_url(name)
        self._log = None if is_inner or not block else block.calls
        self._name, self._outcome = name, dict[str, Any]()
        self._asked = {"name": name, "args": _sayable(arguments())} if self.url or self._log is not None else {}

    def fetch(self) -> dict[str, Any]:
        return _post(self.url or "", self._asked, self._name)

    def returned(self, result: Any) -> Any:
        if self._asked:
            self._outcome = {"result": _sayable(result)}
        return result

    @contextmanager
    def running(self, names: set[str]) -> Iterator[None]:
        token = _running.set(_running.get() | names)
        if self._log is not None:
            self._log.append(self._asked)
        try:
            yield
        except BaseException as error:
            self._outcome = {"error": f"{type(error).__name__}: {error}"}
            raise
        finally:
            _running.reset(token)
            self._asked.update(self._outcome)
            if self.url:
                with suppress(ReplayError):
                    _post(self.url, {**self._asked, "ran": True}, self._name)


def _result(served: dict[str, Any]) -> Any:
    if "error" in served:
        raise ToolError(served["error"])
    return served["result"]


def note_failure(name: str, args: Any, error: Exception) -> None:
    """Record a call that broke before it could be fetched."""
    failure = f"{type(error).__name__}: {error}"
    if url := _current_url(name):
        _post(url, {"name": name, "args": args, "failed": failure}, name)
    elif (block := _block.get()) and block.calls is not None:
        block.calls.append({"name": name, "args": args, "error": failure})


def observe() -> list[dict[str, Any]]:
    """Return a list that gains each call in the rest of this live block."""
    block = _block.get()
    assert block
    block.calls = []
    return block.calls


@contextmanager
def only(patterns: Collection[str]) -> Iterator[None]:
    """Let these tools really run, and have any other that they call refuse."""
    names = frozenset(name for name, _ in defined if any(fnmatchcase(name, pattern) for pattern in patterns))
    block, running = _block.set(None), _running.set(names)
    try:
        yield
    finally:
        _running.reset(running)
        _block.reset(block)


def is_replayed() -> bool:
    """Tell whether a real tool may not run here."""
    block = _block.get()
    return bool(block and block.url) or (_is_on() and not (block and block.may_go_live()))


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
    if not is_replayed():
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
_SUPPLIED_NAME = rf"db|conn|connection|cur|cursor|tx|{_CARRIER_NAME}"
"""What a decorator may pass to the function that it wraps."""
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
            passed = dict(self._bind(args, kwargs).arguments)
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

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        try:
            return self._signature.bind(*args, **kwargs)
        except TypeError:
            if not hasattr(self._tool, "__wrapped__"):
                raise
            left = [one for key, one in self._signature.parameters.items() if not re.fullmatch(_SUPPLIED_NAME, key)]
            return inspect.Signature(left).bind(*args, **kwargs)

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


def _sayable(value: Any) -> Any:
    """Return a JSON value, in which whatever is not data is only its type's name."""
    with suppress(Exception):
        return _plain(value)
    with suppress(RecursionError):
        if isinstance(value, dict):
            return {str(key): _sayable(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [_sayable(item) for item in value]
    return f"<{type(value).__name__}>"


def as_returned_by(tool: Any, value: Any) -> Any:
    """Return a recorded result as the type that the tool declares, or as it is if it does not fit."""
    with suppress(Exception):
        tool = inspect.unwrap(tool)
        # Only this annotation, since the others may name what only a type checker imports.
        holder = SimpleNamespace(__annotations__={"return": tool.__annotations__["return"]})
        return _typed(value, get_type_hints(holder, tool.__globals__)["return"])
    return value


def as_taken_by(tool: Any, args: dict[str, Any]) -> dict[str, Any]:
    """Return a call's arguments as the types that the tool declares, as far as they fit."""
    typed = dict(args)
    for key, value in args.items():
        with suppress(Exception):
            typed[key] = _typed(value, get_type_hints(tool)[key])
    return typed


def as_json(result: Any) -> Any:
    """Return a real tool's result as it is recorded, or raise TypeError."""
    return _plain(result)


def _typed(value: Any, hint: Any) -> Any:
    """Undo `_plain`, or raise."""
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if value is None:
        return None
    if kind in (Union, UnionType):
        # Text is the last resort, since any value can be spelt as text.
        for part in sorted(parts, key=lambda part: (part is str) != isinstance(value, str)):
            with suppress(Exception):
                return _typed(value, part)
        return value
    if kind is Any or not isinstance(kind, type):
        return value
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        hints = get_type_hints(kind)
        fields = value if isinstance(value, dict) else dict(zip(kind._fields, value, strict=True))
        taken = inspect.signature(kind).parameters
        return kind(**{key: _typed(item, hints.get(key)) for key, item in fields.items() if key in taken})
    if hasattr(kind, "model_validate"):
        return _validated(kind, value)
    return _container(value, kind, parts) if isinstance(value, dict | list) else _scalar(value, kind)


def _validated(model: Any, value: Any) -> Any:
    try:
        return model.model_validate_json(json.dumps(value))
    except ValueError:
        # A stand-in may break a field's own rule, and a trace has a field's name where the model wants its alias.
        if not all(name in value for name, field in model.model_fields.items() if field.is_required()):
            raise
        known = {name: field.annotation for name, field in model.model_fields.items()}
        return model.model_construct(**{key: _typed(item, known.get(key)) for key, item in value.items()})


def _container(value: Any, kind: type, parts: tuple[Any, ...]) -> Any:
    if kind is str:
        # A trace does not tell JSON from text that spells it.
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict) != issubclass(kind, Mapping) or not issubclass(kind, Iterable):
        raise TypeError(kind)
    if isinstance(value, dict):
        keys, items = parts if len(parts) == 2 else (None, None)
        return {int(key) if keys is int else key: _typed(item, items) for key, item in value.items()}
    hints = parts if kind is tuple and parts and ... not in parts else (parts[:1] or (None,)) * len(value)
    typed = [_typed(item, hint) for item, hint in zip(value, hints, strict=True)]
    return kind(typed) if kind in (tuple, set, frozenset) else typed


def _scalar(value: Any, kind: Any) -> Any:
    if kind is str:
        return value if isinstance(value, str) else json.dumps(value)
    if hasattr(kind, "fromisoformat"):
        return kind.fromisoformat(value.replace("Z", "+00:00"))
    if issubclass(kind, enum.Enum):
        return kind(value)
    if kind.__module__.partition(".")[0] in _SPELT_AS_TEXT:
        return kind(str(value))
    if not isinstance(value, int | float if kind is float else kind):
        raise TypeError(kind)
    return value


_guard_children()
