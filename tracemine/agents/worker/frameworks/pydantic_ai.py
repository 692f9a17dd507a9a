"""Pydantic AI."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pydantic_ai import DeferredToolRequests, ModelRetry, Tool, messages
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_ai.toolsets import AbstractToolset

from tracemine import replay
from tracemine.agents.worker.frameworks.common import patch, paused, refuse_hosted

TOOL = Tool

# These only pass a call on, end the run with its output, or leave it to the application.
_RUN_NO_TOOL = {"WrapperToolset", "CombinedToolset", "DynamicToolset", "OutputToolset", "ExternalToolset"}
_guarded: set[type] = set()


class _Late(type):
    def __subclasscheck__(cls, kind: type) -> bool:
        names = {base.__name__ for base in kind.__mro__}
        return "AbstractToolset" in names and names.isdisjoint(_RUN_NO_TOOL - {"DynamicToolset"} | {"FunctionToolset"})


LATE_TOOLS = (_Late("LateToolset", (), {}),)


def is_agent(thing: Any) -> bool:
    return isinstance(thing, AbstractAgent)


def read(tool: Any) -> tuple[str, list[Any]]:
    return tool.name, [tool.function]


def guard() -> None:
    # Before each request, since a toolset's class may be defined at any time before its tools are offered.
    @patch(Model, "prepare_request")
    def _(prepare: Any, *args: Any, **kwargs: Any) -> Any:
        _guard_toolsets(AbstractToolset)
        settings, parameters = prepare(*args, **kwargs)
        hosted = getattr(parameters, "native_tools", None) or getattr(parameters, "builtin_tools", ())
        refuse_hosted(tool.kind for tool in hosted)
        return settings, parameters

    _guard_toolsets(AbstractToolset)


def _guard_toolsets(base: type) -> None:
    kind: type
    for kind in base.__subclasses__():
        if not (kind.__name__ in _RUN_NO_TOOL and kind.__module__.startswith("pydantic_ai")):
            if kind not in _guarded:
                _guarded.add(kind)
                patch(kind, "call_tool")(_call)
            _guard_toolsets(kind)


async def _call(call: Any, toolset: Any, name: str, tool_args: dict[str, Any], ctx: Any, tool: Any) -> Any:
    function = getattr(getattr(toolset, "tools", {}).get(name), "function", None) if _has_tools(toolset) else None
    # The model's own name for the tool, which a prefix or a renaming changes on the way here.
    parts = (part for message in reversed(ctx.messages) for part in message.parts if part.part_kind == "tool-call")
    asked = next((part for part in parts if part.tool_call_id == ctx.tool_call_id), None)

    def arguments() -> Any:
        with suppress(Exception):
            return asked.args_as_dict() if asked else tool_args
        return tool_args

    try:
        return await replay.call_tool_async(
            asked.tool_name if asked else name,
            arguments,
            lambda: call(toolset, name, tool_args, ctx, tool),
            lambda value: replay.as_returned_by(function, value),
            also=name,
        )
    except replay.ToolError as error:
        raise ModelRetry(str(error)) from None


def _has_tools(toolset: Any) -> bool:
    return isinstance(getattr(toolset, "tools", None), dict)


async def adapt(agent: Any, options: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    async def answer(request: dict[str, Any]) -> dict[str, Any]:
        if history := list(_history(request["messages"][:-1])):
            # The framework takes a history to hold the system prompt already.
            system = await agent.system_prompt_parts(deps=options.get("deps"), model=options.get("model"))
            history[:0] = [messages.ModelRequest(system)] if system else []
        result = await agent.run(request["input"], message_history=history, **options)
        output, used = result.output, result.usage
        if isinstance(output, DeferredToolRequests):
            output = paused(call.tool_name for call in (*output.approvals, *output.calls))
        return {
            "output": output,
            "model": result.response.model_name,
            "usage": {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens},
        }

    return answer


def _history(chat: list[dict[str, Any]]) -> Iterator[Any]:
    names: dict[str, str] = {}
    for said in chat:
        if said["role"] == "user":
            yield messages.ModelRequest([messages.UserPromptPart(said["content"] or "")])
        elif said["role"] == "tool":
            call_id = said["tool_call_id"]
            yield messages.ModelRequest([messages.ToolReturnPart(names[call_id], said["content"], call_id)])
        else:
            parts = [messages.TextPart(said["content"])] if said["content"] else []
            for call in said.get("tool_calls", ()):
                names[call["id"]] = call["function"]["name"]
                parts.append(messages.ToolCallPart(names[call["id"]], call["function"]["arguments"], call["id"]))
            yield messages.ModelResponse(parts)
