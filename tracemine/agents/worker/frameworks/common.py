"""What the frameworks' adapters share."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import Any

from tracemine import replay
from tracemine.agents.worker.loading import Refused

allowed: list[str] = []
"""The patterns under `[tools] run`."""
handoffs: ContextVar[list[str]] = ContextVar("handoffs")

# Tools that the provider runs, and that change nothing outside the conversation.
_HARMLESS = (
    *("web_search", "web_fetch", "x_search", "google_search", "url_context", "file_search", "tool_search"),
    *("code_interpreter", "code_execution", "image_generation", "advisor", "programmatic_tool_calling"),
)
_holders: list["asyncio.Task[None]"] = []


def refuse_hosted(kinds: Iterable[str]) -> None:
    """Raise before a model is offered a tool that could act where no stub reaches."""
    for kind in kinds:
        is_allowed = kind.startswith(_HARMLESS) or any(fnmatchcase(kind, pattern) for pattern in allowed)
        if not is_allowed and replay.is_replayed():
            raise Refused(
                f"The agent offers its model the built-in tool {kind}, which could act and cannot be replayed, so the"
                " model was not asked. Build the agent without it or, if it is harmless, name it under [tools] run."
            )


def patch(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put a function in a method's place. It is given the method as its first argument."""

    def put(function: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            return function(original, *args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await function(original, *args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(original) else call
        # Not through a model's own __setattr__, which refuses what is not a field.
        (setattr if isinstance(owner, type) else object.__setattr__)(owner, name, functools.wraps(original)(wrapper))

    return put


async def held_open(manager: Any) -> Any:
    """Enter a context for good, on a task of its own, since an MCP client's must not outlive the task that entered."""
    if not hasattr(manager, "__aenter__"):
        _holders.append(manager)
        return manager.__enter__()
    entered = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        try:
            async with manager as value:
                entered.set_result(value)
                await asyncio.Event().wait()
        except Exception as error:
            if not entered.done():
                entered.set_exception(error)

    _holders.append(asyncio.ensure_future(hold()))
    return await entered


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def paused(names: Iterable[str]) -> str:
    return f"[paused for approval: {', '.join(names)}]"
