"""Reading messages, whichever dialect they are in.

A dialect is a module whose `read(node, role, walk)` recognises the objects that are its own and hands what they
hold back to `walk`. So dialects mix freely, as they do in real traces: Anthropic blocks in a LangChain message in
the arguments of a decorated function. To add one, write that function and list it in `_DIALECTS`.
"""

from typing import Any

from tracemine.traces.dialects import anthropic, bedrock, chat, envelopes, gemini, langchain, otel, responses, vercel
from tracemine.traces.dialects.parts import Node, Part, Parts, Said, joined
from tracemine.traces.dialects.prose import react, transcript
from tracemine.traces.values import parsed

_DIALECTS = [dialect.read for dialect in (chat, responses, anthropic, langchain, otel, vercel, bedrock, gemini)]
_HISTORY = ("history", "chat_history", "chatHistory", "message_history", "conversation_history", "conversation")


def read_parts(value: Any, role: str) -> list[Part]:
    """Return the messages in an input or output. Plain text and plain objects have none."""
    if isinstance(value, str):
        return react(transcript(value) or [])
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        value = [item for item in map(parsed, value) if isinstance(item, dict)]
    try:
        return react(_walk(value, role) or [])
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
    return envelopes.preamble(node, _walk)


def _walk(value: Any, role: str) -> Parts:
    if isinstance(value, dict):
        for read in _DIALECTS:
            if (parts := read(value, role, _walk)) is not None:
                return parts
        return envelopes.read(value, role, _walk)
    if isinstance(value, str):
        return [Said(role, value)] if value else []
    if not isinstance(value, list):
        return None
    if len(value) == 2 and isinstance(value[0], str) and value[0] in chat.ROLES:
        return chat.message({"content": value[1]}, chat.ROLES[value[0]], _walk)
    found = [parts for item in value if (parts := _walk(item, role)) is not None]
    if not found:
        return None
    streamed = isinstance(value[0], dict) and "chunk" in f"{value[0].get('object')} {value[0].get('type')}".lower()
    return joined([part for parts in found for part in parts], streamed=streamed)
