"""The Vercel AI SDK's UI messages and telemetry. Its model messages use the typed parts that otel.py reads."""

from tracemine.traces.dialects.parts import Call, Node, Parts, Result, Walk, call, kind_of, label, result
from tracemine.traces.values import first, parsed


def read(node: Node, role: str, walk: Walk) -> Parts:
    if kind_of(node) in ("stepstart", "sourceurl", "source"):
        return []
    if "toolInvocation" in node:
        return walk(node["toolInvocation"], role)
    if "toolCallId" not in node:
        return None
    args, outcome = first(node, ("input", "args")), first(node, ("errorText", "output", "result"))
    if outcome is None and "toolName" in node:
        return call(node)
    if args is None and "state" not in node:
        return result(node)
    # A UI part is the call and its result in one, and may carry the tool's name in its type.
    name = label(node, ("toolName",)) or str(node.get("type")).removeprefix("tool-")
    ended = None if outcome is None else Result(outcome, failed=bool(node.get("errorText")))
    return [Call(name, parsed(args), label(node, ("toolCallId",)), ended)]
