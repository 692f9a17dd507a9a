"""An MCP client's calls, whatever makes them. The real server still lists its tools."""

from typing import Any

from mcp.client.session import ClientSession
from mcp.types import CallToolResult

from tracemine.agents.worker.frameworks.common import as_text, patch
from tracemine.replay import ToolError, call_tool_async

TOOL = ()
LATE_TOOLS = (ClientSession,)


def is_agent(thing: Any) -> bool:
    return False


def guard() -> None:
    @patch(ClientSession, "call_tool")
    async def _(call: Any, session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        try:
            return await call_tool_async(
                name, lambda: arguments or {}, lambda: call(session, name, arguments, *args, **kwargs), _result
            )
        except ToolError as error:
            return _result(str(error), is_error=True)


def _result(value: Any, is_error: bool = False) -> Any:
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        try:
            return CallToolResult.model_validate(value)
        except ValueError:
            pass
    content = [{"type": "text", "text": as_text(value)}]
    structured = None if is_error else value if isinstance(value, dict) else {"result": value}
    return CallToolResult.model_validate({"content": content, "structuredContent": structured, "isError": is_error})
