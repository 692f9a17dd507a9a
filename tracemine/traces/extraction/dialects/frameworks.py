"""The frameworks' own messages: LangChain's, the Vercel AI SDK's, and OpenTelemetry's and OpenInference's."""

import re
from typing import Any

from tracemine.traces.extraction.dialects.chat import ROLES, message
from tracemine.traces.extraction.dialects.parts import Node, Parts, Walk, call, kind_of, label, result
from tracemine.traces.extraction.values import first, unpacked


def read_langchain(node: Node, role: str, walk: Walk) -> Parts:
    if isinstance(fields := node.get("kwargs"), dict) and isinstance(path := node.get("id"), list) and path:
        return walk(fields | {"type": path[-1]}, role)
    if isinstance(fields := node.get("lc_kwargs"), dict) and "type" not in node and "tool_call_id" in fields:
        return result(fields)
    kind = kind_of(node).removesuffix("chunk").removesuffix("message").removesuffix("prompt")
    if kind in ROLES:
        fields = data if isinstance(data := node.get("data"), dict) else node
        if "content" in fields or "contents" in fields or "tool_calls" in fields:
            return message(fields, ROLES[kind], walk)
    if "tool" in node and ("tool_input" in node or "toolInput" in node):
        return call(node | {"tool_input": node.get("tool_input", node.get("toolInput"))}) or None
    if isinstance(generations := node.get("generations"), list) and generations:
        best = generations[0][0] if isinstance(generations[0], list) and generations[0] else generations[0]
        return walk(best.get("message") or best.get("text"), "assistant") if isinstance(best, dict) else None
    return None


def read_vercel(node: Node, role: str, walk: Walk) -> Parts:
    if kind_of(node) in ("stepstart", "sourceurl", "source"):
        return []
    if "toolInvocation" in node:
        return walk(node["toolInvocation"], role)
    if "toolCallId" not in node:
        return None
    if "state" in node:
        # A UI part is the call and its result in one, and may carry the tool's name in its type.
        return call({"name": str(node.get("type")).removeprefix("tool-"), "error": node.get("errorText")} | node)
    return call(node) or None if "input" in node or "args" in node else result(node)


_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
_NUMBERED = re.compile(r"[\w.]+\.0\.")
_DEPTH = 16
_WRAPPERS = ("message_content", "tool_call")


def read_otel(node: Node, role: str, walk: Walk) -> Parts:
    match kind_of(node).removesuffix("part"):
        case "toolcall" | "builtintoolcall" | "servertoolcall":
            return call(node) or walk(first(node, ("payload", "tool_call")), role)
        case "toolcallresponse" | "toolcallresult" | "toolreturn" | "builtintoolreturn":
            return result(node)
        case "retryprompt" | "toolerror":
            return result(node, failed=True) if "tool_name" in node or "toolName" in node else []
    if (event := _EVENT.fullmatch(label(node, ("event.name",)) or "")) and event[1] in ROLES:
        return message(node, ROLES[event[1]], walk)
    if len(node) == 1 and isinstance(inner := first(node, _WRAPPERS), dict):
        return walk(inner, role) or call(inner) or None
    if any(key.startswith("message.") or _NUMBERED.match(key) for key in node):
        return walk(unflattened(node), role)
    return None


class _Branch(dict[str, Any]):
    """An object that a path spells, as against one that is an attribute's value."""


def unflattened(flat: Node) -> Any:
    """Return attributes such as `messages.0.role` as the objects and lists that they spell."""
    nested: Node = _Branch()
    for path, value in flat.items():
        *parents, leaf = path.split(".")[:_DEPTH]
        place = nested
        for key in parents:
            if not isinstance(place.get(key), _Branch):
                place[key] = _Branch()
            place = place[key]
        place.setdefault(leaf, unpacked(value) if leaf in ("tool_calls", "contents") else value)
    return _listed(nested)


def _listed(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    if value and all(key.isdecimal() and len(key) < 9 for key in value):
        return [_listed(value[key]) for key in sorted(value, key=int)]
    return {key: _listed(item) for key, item in value.items()}
