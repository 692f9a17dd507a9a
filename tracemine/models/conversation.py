"""Messages, tool calls and replies, in the one shape that traces, cases and trials share."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import Field

from tracemine.models.base import Many, Strict, Text
from tracemine.text import as_text, decoded


class ToolCall(Strict):
    name: str
    args: Any = Field(default=None, description="Nearly always a mapping. None when the arguments are not known.")
    result: Any = None
    error: str | None = Field(default=None, description="Why the call failed. A call without one succeeded.")
    agent: str | None = Field(default=None, description="Which of several agents made the call.")


class Message(Strict):
    """A tool's result sits on its call, and the system prompt is kept apart, so there are only two roles."""

    role: Literal["user", "assistant"]
    content: Text | None = None
    tool_calls: tuple[ToolCall, ...] = ()

    @property
    def parts(self) -> list[str | ToolCall]:
        return [self.content, *self.tool_calls] if self.content else [*self.tool_calls]


def calls_in(messages: Iterable[Message]) -> list[ToolCall]:
    return [call for message in messages for call in message.tool_calls]


def final_answer(messages: Sequence[Message]) -> str | None:
    """Return the text that the messages end on. Text beside a call is not an answer."""
    last = messages[-1] if messages else None
    return last.content or None if last and last.role == "assistant" and not last.tool_calls else None


def to_chat(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """Return the messages in OpenAI chat form, each call followed by its result."""
    chat: list[dict[str, Any]] = []
    for message in messages:
        entry: dict[str, Any] = {"role": message.role, "content": message.content}
        chat.append(entry)
        for call in message.tool_calls:
            call_id = f"call_{len(chat)}"
            function = {"name": call.name, "arguments": as_text({} if call.args is None else call.args)}
            entry.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
            content = call.error or ("" if call.result is None else as_text(call.result))
            chat.append({"role": "tool", "tool_call_id": call_id, "content": content})
    return chat


def from_chat(chat: Any) -> Any:
    """Fold OpenAI-form calls and `tool` messages into our shape, leaving all else for validation to judge."""
    if not isinstance(chat, list | tuple):
        return chat
    folded: list[Any] = []
    waiting: dict[str, dict[str, Any]] = {}
    for message in chat:
        if not isinstance(message, dict):
            folded.append(message)
        elif message.get("role") == "tool" and (call := waiting.pop(str(message.get("tool_call_id")), None)):
            call["result"] = decoded(message.get("content"))
        elif isinstance(calls := message.get("tool_calls"), list):
            folded.append({**message, "tool_calls": [_unwrapped(call, waiting) for call in calls]})
        else:
            folded.append(message)
    return folded


def _unwrapped(call: Any, waiting: dict[str, dict[str, Any]]) -> Any:
    if not (isinstance(call, dict) and isinstance(function := call.get("function"), dict)):
        return call
    ours = waiting[str(call.get("id"))] = {"name": function.get("name"), "args": decoded(function.get("arguments"))}
    return ours


class Reply(Strict):
    output: Text | None = None
    tool_calls: Many[ToolCall] = ()
    handoffs: Many[str] = ()
    model: str | None = None
    prompt_version: Text | None = None
    tool_definitions: Any = None
    usage: dict[str, Any] | None = None
    cost: float | None = Field(default=None, description="US dollars.")
    seconds: float | None = None

    def as_messages(self) -> list[Message]:
        """Return the reply as it reads in a conversation: its calls, then its answer."""
        messages = [Message(role="assistant", tool_calls=self.tool_calls)] if self.tool_calls else []
        return [*messages, Message(role="assistant", content=self.output)] if self.output else messages


class Testimony(Strict):
    """What is known of one turn beyond its Reply, in which "none" and "never said" look alike."""

    calls: bool = False
    """The agent fetched a result, acknowledged replay or listed its calls, so they are all in the Reply."""
    handoffs: bool = False
    """The agent listed its handoffs."""
    hints: tuple[Any, ...] = ()
    """Parts of what the agent sent that could not be read as calls, but may name further calls."""
    traced_tools: tuple[str, ...] = ()
    """The tools for which the agent sends Langfuse spans of its own, or * for all."""
