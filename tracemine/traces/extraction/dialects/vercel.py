"""The Vercel AI SDK's UI messages and telemetry. Its model messages use the typed parts that otel.py reads."""

from tracemine.traces.extraction.dialects.parts import Node, Parts, Walk, call, kind_of, result


def read(node: Node, role: str, walk: Walk) -> Parts:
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
