"""Making the tools under `[tools] replay` replayable in place, so that references taken at import are reached too."""

import copy
import functools
import gc
import inspect
from collections.abc import Callable
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any

from tracemine.agents.worker.loading import Refused, resolve
from tracemine.replay import replayable

# Where the tool objects of CrewAI, LlamaIndex, ADK, Strands and smolagents keep their code.
_BODIES = ("func", "_real_fn", "_fn", "_async_fn", "_tool_func", "_run", "_arun", "forward")
_NAMES = "tracemine_names"

caches: dict[str, Any] = {}
"""The caches that were taken off named tools, by the tool's name."""


def stub_named(entry: str, agent: object, guarded: Callable[[Any], str | None]) -> set[str]:
    """Stub what one entry names, and return the tools' names. `guarded` names a tool that its framework replays."""
    alias, _, target = (part.strip() for part in entry.rpartition("="))
    try:
        found = resolve(target)
    except Exception as error:
        raise Refused(
            f'Cannot load "{target}" under [tools] replay ({type(error).__name__}: {error}).'
            " Write it as module:function, module:Class.method or module."
        ) from None
    attribute = target.rpartition(":")[2].rpartition(".")[2]
    if isinstance(found, ModuleType):
        public = {key: one for key, one in vars(found).items() if key[:1] != "_"}
        members = [(key, one) for key, one in public.items() if _belongs(one, found) or guarded(one)]
        members = [(key, one) for key, one in members if not _is_alias(key, one, public)]
    elif isinstance(found, list | tuple | dict):
        members = list(found.items()) if isinstance(found, dict) else [("", one) for one in found]
    elif _own_name(found) or guarded(found) or inspect.isroutine(found) or hasattr(found, "__wrapped__"):
        members = [(alias or (attribute if _is_unnamed(found) else ""), found)]
    else:
        kind = found if isinstance(found, type) else type(found)
        members = [(key, one) for key, one in inspect.getmembers(kind, inspect.isroutine) if _is_python(one)]
        members += [(alias or attribute, kind.__call__)] if callable(found) and kind is not found else []
    names = {guarded(one) or _stub_any(one, key) for key, one in members if one is not agent and key[:1] != "_"}
    if not names:
        raise Refused(f'"{target}" under [tools] replay holds no tool. Name a function, or a class for its methods.')
    return names


def _belongs(member: Any, module: ModuleType) -> bool:
    """Tell whether this is one of a module's tools: a tool object, or a function of its own or of a submodule."""
    if isinstance(member, type | ModuleType):
        return False
    if inspect.isroutine(member) or hasattr(member, "cache_clear"):
        return f"{member.__module__}.".startswith(f"{module.__name__}.")
    return bool(_own_name(member))


def _is_alias(key: str, member: Any, names: dict[str, Any]) -> bool:
    return inspect.isroutine(member) and member.__name__ != key and names.get(member.__name__) is member


def _is_unnamed(tool: Any) -> bool:
    """Tell whether this is a lambda, or what a factory or a decorator made and gave no name of its own."""
    return _is_python(tool) and "<" in tool.__qualname__ and tool.__name__ == tool.__code__.co_name


def _decorated(wrapper: Any, name: str, depth: int = 5) -> Any:
    """Return the function of this name behind decorators that do not use functools.wraps, or None."""
    for cell in wrapper.__closure__ or () if depth and inspect.isfunction(wrapper) else ():
        with suppress(ValueError):
            inner = cell.cell_contents
            if inspect.isfunction(inner) and inner.__name__ == name:
                return inner
            if inner := _decorated(inner, name, depth - 1):
                return inner
    return None


def _own_name(tool: Any) -> str | None:
    """Return the name that a tool object gives the model."""
    if inspect.isroutine(tool) or not any("Tool" in kind.__name__ for kind in type(tool).__mro__):
        return None
    names = getattr(tool, "name", None), getattr(tool, "tool_name", None)
    named = (*names, getattr(getattr(tool, "metadata", None), "name", None))
    return next((name for name in named if isinstance(name, str)), None)


def _is_python(function: Any) -> bool:
    return isinstance(getattr(function, "__func__", function), FunctionType)


def _stub_any(tool: Any, name: str) -> str:
    if own := _own_name(tool):
        bodies = [body for key in _BODIES if _is_python(body := getattr(tool, key, None))]
        # The rest are the framework's own, and shared by all of its tools.
        bodies = [body for body in bodies if body.__module__.partition(".")[0] != _framework(tool)]
        if not bodies:
            raise Refused(f"Cannot find the code of the tool {own}. Under [tools] replay, name the function it calls.")
        for body in bodies:
            stub(body, own)
        return own
    name = name or getattr(tool, "__name__", repr(tool))
    if _is_unnamed(tool) and not tool.__code__.co_argcount and (inner := _decorated(tool, name)):
        # Only that one can tell the names of the arguments.
        vars(tool).setdefault("__wrapped__", inner)
    # A plain wrapper may return an async function's coroutine or wait for it, so there the wrapper has to run.
    is_async = inspect.iscoroutinefunction(inspect.unwrap(tool))
    body = inspect.unwrap(tool, stop=inspect.iscoroutinefunction if is_async else _is_python)
    if not _is_python(body):
        raise Refused(f"{name} is not written in Python. Under [tools] replay, name the function that calls it.")
    stub(body, name)
    if hasattr(tool, "cache_info") and not _is_python(tool):
        _uncache(tool, body)
        caches[name] = tool
    return name


def _uncache(cache: Any, body: Any) -> None:
    """A cache would answer one trial with another's recording, and hide the call."""
    cache.cache_clear()
    body.cache_clear, body.cache_info = cache.cache_clear, cache.cache_info
    # By its id, since a comprehension would hold it in one of the cells that are changed here.
    old = id(cache)
    for holder in gc.get_referrers(cache):
        if isinstance(holder, list):
            holder[:] = [body if id(one) == old else one for one in holder]
        elif isinstance(holder, CellType):
            holder.cell_contents = body
        elif isinstance(held := getattr(holder, "__dict__", holder), dict):
            # Python remembers a class's attributes, and notices only a change that is made through the class.
            kinds = [one for one in gc.get_referrers(held) if isinstance(one, type)] if "__module__" in held else []
            put = functools.partial(setattr, kinds[0]) if kinds else held.__setitem__
            for key in [key for key, value in held.items() if id(value) == old]:
                put(key, body)


def require_uncached() -> None:
    """Raise if a call was hidden by a cache that is held where it could not be taken off, as in a tuple."""
    for name, cache in caches.items():
        if cache.cache_info().hits:
            raise Refused(
                f"A cache answered a call to {name}, which hides the call from the checks. Have the agent hold the"
                " tool in a list or a dict, or call it by its name."
            )


def _framework(tool: Any) -> str:
    base = [kind for kind in type(tool).__mro__ if "Tool" in kind.__name__][-1]
    return base.__module__.partition(".")[0] if base is not type(tool) or hasattr(tool, "metadata") else ""


def stub_namesakes(functions: list[Any], name: str) -> None:
    """Stub those of a tool's functions that bear its name. Any other may serve several tools, or code that is none."""
    for function in functions:
        if _is_python(function) and function.__name__ == name:
            stub(function, name)


def stub(tool: Any, name: str) -> None:
    """Swap a function's code for code that replays it. Outside a replayed trial it does what it did."""
    function = getattr(tool, "__func__", tool)
    if getattr(function, _NAMES, None) == (function, name):
        return
    if getattr(function, _NAMES, (None,))[0] is function:
        raise Refused(f"{name} shares its code with another tool. Under [tools] replay, name the function it calls.")
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    functools.update_wrapper(original, function)
    original.__kwdefaults__ = copy.copy(function.__kwdefaults__)
    del original.__wrapped__  # type: ignore[attr-defined]
    vars(original).update(vars(function))
    signature = inspect.signature(function)
    relay = _relay(len(code.co_freevars), inspect.iscoroutinefunction(function))
    served = replayable(name=name)(original)
    constants = tuple(served if constant == "tool" else constant for constant in relay.co_consts)
    function.__code__ = relay.replace(co_consts=constants, co_name=code.co_name)
    function.__signature__, function.__wrapped__ = signature, original
    setattr(function, _NAMES, (function, name))


@functools.cache
def _relay(cells: int, is_async: bool) -> Any:
    """Return code that passes its arguments to its constant "tool". It must close over as many names as the old."""
    names = "".join(f"cell{n}, " for n in range(cells))
    kind, wait = ("async def", "await") if is_async else ("def", "")
    scope: dict[str, Any] = {}
    exec(
        f"def outer({names}):\n"
        f"    {kind} relay(*args, **kwargs):\n"
        f"        return {wait} 'tool'.__call__(*args, **kwargs)\n"
        f"        ({names})\n"
        "    return relay",
        scope,
    )
    return scope["outer"](*[None] * cells).__code__
