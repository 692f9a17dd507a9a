"""LangChain and LangGraph."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from langchain_core.tools.base import BaseTool, ToolException

from tracemine import replay
from tracemine.agents.worker.frameworks.common import handoffs, patch, paused, refuse_hosted
from tracemine.agents.worker.loading import Refused
from tracemine.agents.worker.stubs import stub, stub_namesakes

TOOL = BaseTool
LATE_TOOLS = ()

_GUARDED = "_tracemine_guarded"
# All that a function may name, if it does nothing but hand over the conversation.
_ROUTING = {"Command", "PARENT", "Send", "ToolMessage", "tool_call_id", "state", "get", "str", "dict", "list"}


class _Failed(replay.ToolError, ToolException):  # type: ignore[misc]
    """So that a tool's handle_tool_error applies."""


def is_agent(thing: Any) -> bool:
    from langchain_core.runnables import Runnable

    return isinstance(thing, Runnable) or type(thing).__name__ == "StateGraph"


def read(tool: Any) -> tuple[str, list[Any]]:
    for entry in ("invoke", "ainvoke", "run", "arun"):
        if not getattr(type(tool), entry).__module__.startswith(("langchain_core", "tracemine")):
            raise Refused(f"The tool {tool.name} has its own {entry}, which cannot be replayed. Move that to _run.")
    kind = type(tool)
    if tool.name == kind.model_fields["name"].default:
        # The class is this one tool, and a node may call its body.
        for key in vars(kind).keys() & {"_run", "_arun"}:
            if inspect.isfunction(body := vars(kind)[key]):
                stub(body, tool.name)
    return tool.name, [] if _is_handoff(tool) else _functions(tool)


def guard() -> None:
    from langchain_core.language_models.chat_models import BaseChatModel

    def running(run: Any, tool: Any, *args: Any, **kwargs: Any) -> Any:
        if not vars(tool).get(_GUARDED):
            (_watch_handoff if _is_handoff(tool) else _guard_tool)(tool)
            vars(tool)[_GUARDED] = True
        return run(tool, *args, **kwargs)

    @patch(BaseTool, "__init__")
    def _(make: Any, tool: Any, /, *args: Any, **kwargs: Any) -> None:
        make(tool, *args, **kwargs)
        name, functions = read(tool)
        stub_namesakes(functions, name)

    def asking(ask: Any, model: Any, *args: Any, **kwargs: Any) -> Any:
        offered = {**getattr(model, "model_kwargs", {}), **kwargs}
        kinds = [one.get("type") for one in offered.get("tools") or () if isinstance(one, dict)]
        servers = ["mcp"] if offered.get("mcp_servers") or getattr(model, "mcp_servers", None) else []
        refuse_hosted(kind for kind in (*kinds, *servers) if kind not in (None, "function", "custom"))
        return ask(model, *args, **kwargs)

    for name in ("run", "arun"):
        patch(BaseTool, name)(running)
    for name in ("generate", "agenerate", "stream", "astream"):
        patch(BaseChatModel, name)(asking)


def _functions(tool: Any) -> list[Any]:
    return [function for key in ("func", "coroutine") if (function := getattr(tool, key, None))]


def _is_handoff(tool: Any) -> bool:
    """Names do not tell a handoff from a write, but a library's mark does, and so does a body that only routes."""
    if "__handoff_destination" in (tool.metadata or {}):
        return True
    return bool(functions := _functions(tool)) and all(map(_only_routes, functions))


def _only_routes(function: Any) -> bool:
    if not inspect.isfunction(function) or any(map(inspect.iscode, function.__code__.co_consts)):
        return False
    names, held = set(function.__code__.co_names), (cell.cell_contents for cell in function.__closure__ or ())
    return "Command" in names and names <= _ROUTING and all(isinstance(value, str) for value in held)


def _guard_tool(tool: Any) -> None:
    """Take over `_run` and `_arun`, which come after the framework's validation and inside its callbacks."""

    def arguments(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[[], dict[str, Any]]:
        def of_the_model() -> dict[str, Any]:
            schema = tool.tool_call_schema
            keys = schema.get("properties", {}) if isinstance(schema, dict) else tool.args
            given = {**dict(zip(keys, args, strict=False)), **kwargs}
            return {key: value for key, value in given.items() if key in keys}

        return of_the_model

    def shaped(value: Any) -> Any:
        if tool.response_format == "content_and_artifact":
            return value, None
        return replay.as_returned_by(next(iter(_functions(tool)), type(tool)._run), value)

    def run(real: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return replay.call_tool(tool.name, arguments(args, kwargs), lambda: real(*args, **kwargs), shaped)
        except replay.ToolError as error:
            raise _Failed(*error.args) from None

    async def run_async(real: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return await replay.call_tool_async(
                tool.name, arguments(args, kwargs), lambda: real(*args, **kwargs), shaped
            )
        except replay.ToolError as error:
            raise _Failed(*error.args) from None

    patch(tool, "_run")(run)
    patch(tool, "_arun")(run_async)


def _watch_handoff(tool: Any) -> None:
    def noted(command: Any) -> Any:
        if isinstance(receiver := getattr(command, "goto", None), str):
            handoffs.get([]).append(receiver)
        return command

    async def hand_off_async(real: Any, *args: Any, **kwargs: Any) -> Any:
        return noted(await real(*args, **kwargs))

    if getattr(tool, "coroutine", None):
        patch(tool, "_arun")(hand_off_async)
    else:
        patch(tool, "_run")(lambda real, *args, **kwargs: noted(real(*args, **kwargs)))


async def adapt(agent: Any, options: dict[str, Any]) -> Callable[[dict[str, Any]], Any]:
    from langchain_core.callbacks import UsageMetadataCallbackHandler
    from langchain_core.messages import convert_to_messages
    from langchain_core.runnables.config import merge_configs

    graph = agent.compile() if type(agent).__name__ == "StateGraph" else agent
    is_graph = hasattr(graph, "channels")
    if is_graph and "messages" not in graph.channels:
        raise Refused('The graph has no "messages" in its state. Name a function that takes the request and runs it.')
    if remembers := is_graph and bool(graph.checkpointer):
        from langgraph.checkpoint.memory import InMemorySaver

        # Its own may be production's database.
        graph = graph.copy({"checkpointer": InMemorySaver()})
    begun: set[str] = set()

    async def answer(request: dict[str, Any]) -> dict[str, Any]:
        messages = convert_to_messages([{**said, "content": said["content"] or ""} for said in request["messages"]])
        given = {"messages": messages[-1:] if remembers and request["trial_id"] in begun else messages}
        begun.add(request["trial_id"])
        if not is_graph:
            given |= {"input": request["input"], "chat_history": messages[:-1]}
        counter, receivers = UsageMetadataCallbackHandler(), list[str]()
        handoffs.set(receivers)
        ours = {"callbacks": [counter], "configurable": {"thread_id": request["trial_id"]}}
        result = await graph.ainvoke(given, **options | {"config": merge_configs(options.get("config"), ours)})
        used = counter.usage_metadata
        return {
            "output": _output(result),
            "model": next(iter(used), None),
            "usage": {key: sum(one[key] for one in used.values()) for key in ("input_tokens", "output_tokens")},
            # A graph may also route by its edges, so no handoff by a tool does not show that there was none.
            "handoffs": receivers or None,
        }

    return answer


def _output(result: Any) -> Any:
    if isinstance(result, dict):
        if result.get("__interrupt__"):
            asked = [pause.value for pause in result["__interrupt__"]]
            with suppress(TypeError, KeyError):
                return paused([action["name"] for one in asked for action in one["action_requests"]])
            return asked[0]
        for key in ("structured_response", "output"):
            if result.get(key) is not None:
                return result[key]
        if result.get("messages"):
            result = result["messages"][-1]
            if getattr(result, "type", None) == "human":
                return None
    if isinstance(content := getattr(result, "content", result), list):
        return "".join(part if isinstance(part, str) else part.get("text", "") for part in content)
    return content
