"""Agents that are a framework's object, and the guards that replay every tool that a framework runs.

A guard sits where the framework calls its tools, so a tool that is made late, or by a sub-agent, is replayed too.
"""

import functools
import gc
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tracemine.agents.worker.calling import on_loop
from tracemine.agents.worker.frameworks import common
from tracemine.agents.worker.loading import Found, Refused
from tracemine.agents.worker.stubs import caches, require_uncached, stub_named, stub_namesakes
from tracemine.replay import defined, observe, promise_replay

_ADAPTERS = {
    "langchain_core.tools.base": "langchain",
    "agents.run": "openai_agents",
    "pydantic_ai": "pydantic_ai",
    "mcp.client.session": "mcp",
}
"""Ours, by the module whose import shows that a framework is in use."""

_active: dict[str, Any] = {}


def prepare(agent: Any, is_object: bool, replay: Sequence[str], run: Sequence[str]) -> tuple[Any, Found]:
    """Stub the tools, and return the agent as a function of the request, with the tools that were found."""
    common.allowed[:] = run
    caches.clear()
    _guard_frameworks()
    names = {name for entry in replay if entry != "mcp" for name in stub_named(entry, agent, _name_of)}
    is_open = "mcp" in replay
    if is_object:
        built, options = _built(agent)
        adapter = next((adapter for adapter in _active.values() if adapter.is_agent(built)), None)
        if adapter is None:
            return None, {}
        agent = on_loop(adapter.adapt(built, options)).result()
    if _active:
        things = gc.get_objects()
        kinds = tuple(adapter.TOOL for adapter in _active.values())
        tools = [thing for thing in things if issubclass(type(thing), kinds)]
        names |= {name for tool in tools if (name := _name_of(tool))}
        is_object |= bool(tools)
        sources = tuple(kind for adapter in _active.values() for kind in adapter.LATE_TOOLS)
        is_open |= any(issubclass(kind, sources) for kind in set(map(type, things)))
    files = [vars(module).get("__file__") for module in list(sys.modules.values()) if inspect.ismodule(module)]
    found = {
        "names": sorted(names.union(name for name, _ in defined)),
        "is_open": is_open,
        "is_object": is_object,
        "files": list(filter(None, files)),
    }
    return _reporting(agent), found


def _built(target: Any) -> tuple[Any, dict[str, Any]]:
    """Return the framework's object, and the options for each of its runs."""
    if callable(target) and not any(adapter.is_agent(target) for adapter in _active.values()):
        target = target()
        if inspect.isawaitable(target):
            target = on_loop(target).result()
        elif type(target).__module__ == "contextlib":
            target = on_loop(common.held_open(target)).result()
    is_pair = isinstance(target, tuple) and len(target) == 2 and isinstance(target[1], dict)
    return target if is_pair else (target, {})


def _name_of(tool: Any) -> str | None:
    """Return the name of a tool that a guard covers. Its function is stubbed too, for a node that calls it."""
    for adapter in _active.values():
        if isinstance(tool, adapter.TOOL):
            name, functions = adapter.read(tool)
            stub_namesakes(functions, name)
            return str(name)
    return None


def _reporting(agent: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Have a live trial's reply list the calls that were seen, since no replay server keeps the record."""

    async def finished(pending: Any, calls: list[dict[str, Any]] | None) -> Any:
        return completed(await pending, calls)

    def completed(reply: Any, calls: list[dict[str, Any]] | None) -> Any:
        require_uncached()
        is_wanted = calls is not None and isinstance(reply, dict) and not reply.get("tool_calls")
        return {**reply, "tool_calls": calls} if is_wanted else reply

    def answer(request: dict[str, Any]) -> Any:
        calls, reply = None if request["tools_url"] else observe(), agent(request)
        return finished(reply, calls) if inspect.isawaitable(reply) else completed(reply, calls)

    return answer


def _guard_frameworks() -> None:
    promise_replay()
    for module in _ADAPTERS:
        if module in sys.modules:
            _activate(module)
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())


def _activate(module: str) -> None:
    if module not in _active:
        try:
            adapter = importlib.import_module(f"{__name__}.{_ADAPTERS[module]}")
            adapter.guard()
        except (ImportError, AttributeError) as error:
            if module == "agents.run" and not hasattr(sys.modules[module], "Runner"):
                return  # A package of the project's own.
            raise Refused(
                f"The tools of this version of {module.partition('.')[0]} cannot be replayed: {error}"
            ) from None
        _active[module] = adapter


class _Watcher:
    """Guards a framework that the agent imports late, once the import that brought it in is done."""

    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        module = {"agents": "agents.run", "mcp": "mcp.client.session"}.get(name, name)
        if module not in _ADAPTERS or name in ("agents.run", "mcp.client.session") or name in self._asking:
            return None
        self._asking.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(self._run, spec.loader.exec_module, module)
        return spec

    def _run(self, run: Callable[[Any], None], module: str, loaded: Any) -> None:
        run(loaded)
        if module in sys.modules:
            _activate(module)
