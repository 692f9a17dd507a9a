"""Reading messages, whichever dialect they are in.

A dialect is a function `read(node, role, walk)` that recognises the objects that are its own and hands what they
hold back to `walk`. So dialects mix freely, as they do in real traces: Anthropic blocks in a LangChain message in
the arguments of a decorated function. To add one, write that function and list it in `_DIALECTS`.
"""

from collections.abc import Callable
from typing import Any

from tracemine.traces.extraction.dialects import chat, vendors
from tracemine.traces.extraction.dialects.parts import Node, Part, Parts, Said, Walk, joined, user_turns
from tracemine.traces.extraction.dialects.plain import react, transcript
from tracemine.traces.values import parsed

_DIALECTS: list[Callable[[Node, str, Walk], Parts]] = [
    chat.read_chat,
    vendors.read_responses,
    vendors.read_anthropic,
    vendors.read_langchain,
    vendors.read_otel,
    vendors.read_vercel,
    vendors.read_bedrock,
    vendors.read_gemini,
    chat.read_envelopes,
]
_HISTORY = ("history", "chat_history", "chatHistory", "message_history", "conversation_history", "conversation")


def read_parts(value: Any, role: str) -> list[Part]:
    """Return the messages in an input or output. Plain text and plain objects have none."""
    if isinstance(value, str):
        lines = transcript(value) or []
        # A logger that writes a line a message may dump all of them in place of one that has no text.
        dumps = (parsed(text) for text in user_turns(lines).values() if text.startswith("[{"))
        dumped = [parts for dump in dumps if isinstance(dump, list) and user_turns(parts := read_parts(dump, role))]
        return dumped[-1] if dumped else react(lines)
    if not value:
        return []
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        value = [item for item in map(parsed, value) if isinstance(item, dict)]
    try:
        return react(_Reading().walk(value, role) or [])
    except RecursionError:
        return []


def read_history(node: Node) -> list[Part]:
    """Return the earlier turns that a plain object, or its keyword arguments, holds beside the request."""
    for place in (node, node.get("kwargs")):
        if isinstance(place, dict):
            for key in _HISTORY:
                if parts := read_parts(place.get(key), "user"):
                    return parts
    return []


def read_preamble(node: Node) -> list[Part]:
    """Return the system prompt and tool definitions of a request that has no messages."""
    return chat.preamble(node, _Reading().walk)


class _Reading:
    """The reading of one payload."""

    def __init__(self) -> None:
        # Several dialects may each look inside one object. Without this, nesting would multiply their work.
        self._read: dict[tuple[int, str], tuple[Node, Parts]] = {}

    def walk(self, value: Any, role: str) -> Parts:
        if isinstance(value, dict):
            if known := self._read.get((id(value), role)):
                return known[1]
            # A decorated function's arguments are the commonest payload, and belong to no vendor.
            for read in _DIALECTS[-1:] if "args" in value and value.keys() == {"args", "kwargs"} else _DIALECTS:
                if (parts := read(value, role, self.walk)) is not None:
                    break
            # Holding the value keeps its id from being reused.
            self._read[id(value), role] = value, parts
            return parts
        if isinstance(value, str):
            return [Said(role, value)] if value else []
        return self._list(value, role) if isinstance(value, list) else None

    def _list(self, items: list[Any], role: str) -> Parts:
        if len(items) == 2 and isinstance(items[0], str) and items[0] in chat.ROLES:
            return chat.message({"content": items[1]}, chat.ROLES[items[0]], self.walk)
        found = [parts for item in items if (parts := self.walk(item, role)) is not None]
        if len(found) < 2:
            return found[0] if found else None
        if role == "assistant" and {dict, list} <= set(map(type, items)):
            found = _each_once([self.walk(item, role) or [] for item in items if not isinstance(item, str)]) or found
        head = items[0] if isinstance(items[0], dict) else {}
        streamed = head.get("object") == "chat.completion.chunk" or head.get("type") == "AIMessageChunk"
        # A citation splits a sentence into blocks.
        streamed = streamed or any(
            isinstance(i, dict) and i.get("citations") and i.get("type") == "text" for i in items
        )
        return joined([part for parts in found for part in parts], streamed=streamed)


def _each_once(returned: list[list[Part]]) -> list[list[Part]]:
    """A function may return a message, and beside it the response or the conversation that ends on it."""
    by_end = {repr(parts[-1]): parts for parts in sorted(returned, key=len) if parts}
    return [parts for parts in returned if parts and by_end[repr(parts[-1])] is parts]
