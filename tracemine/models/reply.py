"""What an agent did in answer to one user turn, or to several taken together."""

from typing import Any

from tracemine.models.base import Many, Strict, Text
from tracemine.models.conversation import Message, ToolCall


class Reply(Strict):
    output: Text | None = None
    tool_calls: Many[ToolCall] = ()
    handoffs: Many[str] = ()
    model: str | None = None
    prompt_version: Text | None = None
    tool_definitions: Any = None
    usage: dict[str, Any] | None = None
    cost: float | None = None
    """US dollars."""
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
