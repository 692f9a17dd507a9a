"""Messages whose class gives the role: LangChain's, as fields or serialised constructors, and others like them."""

from tracemine.traces.extraction.dialects.chat import ROLES, message
from tracemine.traces.extraction.dialects.parts import Node, Parts, Walk, call, kind_of, result


def read(node: Node, role: str, walk: Walk) -> Parts:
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
