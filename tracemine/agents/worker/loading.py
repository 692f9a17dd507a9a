"""From a name in tracemine.toml to a function that takes a request."""

import gc
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from tracemine.replay import SWITCH, replaying

Found = dict[str, Any]
"""What the runner should know of the function."""

TOOLS = "TRACEMINE_REPLAY_TOOLS"
"""Holds the named tools, for a process that multiprocessing starts afresh."""
_TOOL_CLASSES = {
    ("langchain_core.tools.base", "BaseTool"),
    ("agents.tool", "FunctionTool"),
    ("pydantic_ai.tools", "Tool"),
}


class Refused(Exception):
    """The code loads, but may not be used as it is named. The message says what to do."""


def resolve(target: str) -> Any:
    import pkgutil

    return pkgutil.resolve_name(target.strip().replace(".py:", ":").removesuffix(".py").replace("/", "."))


def load(role: str, target: str, path: list[str], tools: dict[str, Any] | None) -> tuple[Callable[..., Any], Found]:
    """Return the function. For the agent, `tools` has the lists under [tools]."""
    sys.path[:0] = [entry for entry in path if entry not in sys.path]
    was_on = os.environ.get(SWITCH) == "1"
    with replaying({}):
        function = resolve(target)
        found: Found = {"is_decorated": type(function).__module__ == "tracemine.models.custom"}
        if tools is not None and (tools["replay"] or not _takes_a_request(function) or _wraps_a_framework()):
            from tracemine.agents.worker.frameworks import prepare

            function, found["tools"] = prepare(function, not _takes_a_request(function), **tools)
            os.environ[TOOLS] = "\n".join(tools["replay"])
    if was_on:
        # The module may have loaded the application's .env over it.
        os.environ[SWITCH] = "1"
    if not callable(function):
        raise Refused(f'"{target}" is not a function. Name {role} as module:function.')
    return function.respond if found["is_decorated"] else function, found


def stub_in_child() -> None:
    """A process that multiprocessing starts afresh imports the tools anew, and they would be real."""
    if named := os.environ.get(TOOLS):
        from tracemine.agents.worker.frameworks import prepare

        prepare(None, False, named.split("\n"), ())


def _wraps_a_framework() -> bool:
    """Tell whether a plain agent has a framework's tools, and has decorated none of its own."""
    if os.environ.get(SWITCH) != "1" or not _has_framework():
        return False
    modules = [module for module in list(sys.modules.values()) if inspect.ismodule(module)]
    if any("replayable" in vars(one) for one in modules if not one.__name__.startswith("tracemine")):
        return False
    bases = {(str(one.__module__), one.__name__) for kind in set(map(type, gc.get_objects())) for one in kind.__mro__}
    return not bases.isdisjoint(_TOOL_CLASSES)


def _has_framework() -> bool:
    return any(module in sys.modules for module, _ in _TOOL_CLASSES)


def _takes_a_request(function: Any) -> bool:
    """Tell a plain agent from a framework's object, and from a function that builds one."""
    try:
        parameters: Sequence[inspect.Parameter] = list(inspect.signature(function).parameters.values())
    except TypeError:
        return False
    except ValueError:
        return True
    if not parameters or parameters[0].kind in (parameters[0].KEYWORD_ONLY, parameters[0].VAR_KEYWORD):
        return False
    # As in `def build(model="gpt-5")`.
    return parameters[0].default is inspect.Parameter.empty or parameters[0].name == "request" or not _has_framework()
