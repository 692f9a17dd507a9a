"""Reading what an agent sent. Only `output` and each call's `name` are required; other keys may be anything."""

from collections.abc import Sequence
from contextlib import suppress
from math import isfinite
from typing import Any

from tracemine.agents.connection import CallError, parse_json, quoted
from tracemine.models.conversation import ToolCall
from tracemine.models.reply import Reply
from tracemine.text import as_text, excerpt


def read_reply(data: bytes, seconds: float) -> Reply:
    sent = parse_json(data)
    if not isinstance(sent, dict) or "output" not in sent:
        raise CallError(f'must reply like {{"output": "...", "tool_calls": [...]}}, but sent {quoted(data)}')
    optional = {key: read(sent[key]) for key, read in _OPTIONAL.items() if sent.get(key) is not None}
    return Reply(output=_text(sent["output"]), seconds=seconds, **optional)


def read_call(sent: Any) -> ToolCall:
    """Return a call that is written our way, as OpenAI or Anthropic write it, or as a bare name."""
    call = sent if isinstance(sent, dict) else {"name": sent}
    if isinstance(call.get("function"), dict):
        call = {**call, **call["function"]}
    if not (isinstance(call.get("name"), str) and call["name"]):
        raise CallError(f'sent a tool call with no "name": {excerpt(sent)}')
    return ToolCall(
        name=call["name"],
        args=_unpacked(call.get("args", call.get("arguments", call.get("input")))),
        result=call.get("result"),
        error=_text(call.get("error") or None),
        agent=_text(call.get("agent")),
    )


def taken_together(replies: Sequence[Reply]) -> Reply:
    """Return several turns as one reply: all that was said, called and spent."""
    if len(replies) == 1:
        return replies[0]
    costs = [reply.cost for reply in replies if reply.cost is not None]
    usage: dict[str, Any] = {}
    for key, used in (item for reply in replies for item in (reply.usage or {}).items()):
        if isinstance(used, int):
            usage[key] = usage.get(key, 0) + used
    described = next((reply for reply in reversed(replies) if reply.model), replies[0])
    return described.model_copy(
        update={
            "output": "\n\n".join(reply.output for reply in replies if reply.output) or None,
            "tool_calls": tuple(call for reply in replies for call in reply.tool_calls),
            "handoffs": tuple(agent for reply in replies for agent in reply.handoffs),
            "usage": usage or None,
            "cost": sum(costs) if costs else None,
            "seconds": sum(reply.seconds or 0 for reply in replies),
        }
    )


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _unpacked(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(CallError):
            return parse_json(value.encode())
    return value


def _items(value: Any) -> list[Any]:
    value = _unpacked(value)
    return value if isinstance(value, list) else [value] if value else []


def _receiver(handoff: Any) -> str:
    if isinstance(handoff, dict):
        handoff = next(filter(None, map(handoff.get, ("to", "to_agent", "target", "agent", "name"))), handoff)
    return as_text(handoff)


def _dollars(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if isfinite(dollars := float(value)) and dollars >= 0:
            return dollars
    return None


_OPTIONAL: dict[str, Any] = {
    "tool_calls": lambda calls: [read_call(call) for call in _items(calls)],
    "handoffs": lambda handoffs: [_receiver(handoff) for handoff in _items(handoffs)],
    "model": as_text,
    "prompt_version": as_text,
    "tool_definitions": _unpacked,
    "usage": lambda usage: usage if isinstance(usage, dict) else None,
    "cost": _dollars,
}
