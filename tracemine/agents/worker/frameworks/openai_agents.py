"""The OpenAI Agents SDK."""

import gc
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from agents import Agent, FunctionTool, Runner
from agents.agent import AgentBase
from agents.mcp.server import MCPServer

from tracemine import replay
from tracemine.agents.worker.frameworks.common import held_open, patch, paused, refuse_hosted

TOOL = FunctionTool
LATE_TOOLS = (MCPServer,)

_GUARDED = "_tracemine_guarded"


def is_agent(thing: Any) -> bool:
    return isinstance(thing, Agent)


def read(tool: Any) -> tuple[str, list[Any]]:
    return tool.name, [] if _is_agent(tool) else [getattr(tool, "__wrapped__", None)]


def guard() -> None:
    @patch(AgentBase, "get_all_tools")
    async def _(get: Any, *args: Any, **kwargs: Any) -> Any:
        tools = await get(*args, **kwargs)
        # By class, since the user chooses the name of a shell or a custom tool.
        others = (type(tool).__name__.removesuffix("Tool") for tool in tools if not isinstance(tool, FunctionTool))
        refuse_hosted(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower() for kind in others)
        for tool in tools:
            if isinstance(tool, FunctionTool):
                _guard_tool(tool)
        return tools


def _is_agent(tool: Any) -> bool:
    return bool(getattr(tool, "_is_agent_tool", False))


def _guard_tool(tool: Any) -> None:
    # Inside the SDK's own handling of errors, where there is any.
    has_handler = hasattr(tool.on_invoke_tool, "_invoke_tool_impl")
    owner, key = (tool.on_invoke_tool, "_invoke_tool_impl") if has_handler else (tool, "on_invoke_tool")
    if hasattr(real := getattr(owner, key), _GUARDED):
        return
    function, is_agent = getattr(tool, "__wrapped__", None), _is_agent(tool)

    async def invoke(context: Any, text: str) -> Any:
        name = getattr(context, "tool_name", tool.name)

        def arguments() -> Any:
            return json.loads(text or "{}")

        try:
            arguments()
            getattr(real, "__agents_prepare_arguments__", lambda *_: None)(text, name)
        except Exception as error:
            replay.note_failure(name, text, error)
            raise
        return await replay.call_tool_async(
            name, arguments, lambda: real(context, text), lambda value: replay.as_returned_by(function, value), is_agent
        )

    vars(invoke).update(getattr(real, "__dict__", {}), **{_GUARDED: True})
    setattr(owner, key, invoke)


async def adapt(agent: Any, options: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    # The application would have connected these in its own main(). A handoff's closure hides its agent from a walk.
    agents = [thing for thing in gc.get_objects() if issubclass(type(thing), Agent)]
    for server in {id(server): server for one in agents for server in one.mcp_servers}.values():
        if getattr(server, "session", True) is None:
            await held_open(server)

    async def answer(request: dict[str, Any]) -> dict[str, Any]:
        result = await Runner.run(agent, list(_items(request["messages"])), **options)
        used, model = result.context_wrapper.usage, result.last_agent.model
        waiting = [pause.name for pause in getattr(result, "interruptions", ())]
        return {
            "output": paused(waiting) if waiting else result.final_output,
            "handoffs": [item.target_agent.name for item in result.new_items if item.type == "handoff_output_item"],
            "model": model if isinstance(model, str) else getattr(model, "model", None),
            "usage": {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens},
        }

    return answer


def _items(messages: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for said in messages:
        if said["role"] == "tool":
            yield {"type": "function_call_output", "call_id": said["tool_call_id"], "output": said["content"]}
        elif said["content"]:
            yield {"role": said["role"], "content": said["content"]}
        for call in said.get("tool_calls", ()):
            yield {"type": "function_call", "call_id": call["id"], **call["function"]}
