"""OpenAI's Responses and Assistants APIs, and the content blocks that Chat Completions shares with them."""

from tracemine.traces.extraction.dialects.parts import (
    Call,
    Node,
    Parts,
    Result,
    Said,
    Walk,
    call,
    kind_of,
    label,
    media,
    result,
)
from tracemine.traces.extraction.values import first, parsed


def read(node: Node, role: str, walk: Walk) -> Parts:
    match kind_of(node):
        case "text" | "inputtext" | "outputtext" | "refusal" | "textpart" | "textcontent" | "textblock":
            text = first(node, ("text", "content", "refusal", "value"))
            text = text.get("value") if isinstance(text, dict) else text
            return [Said(role, str(text))] if text is not None else []
        case "functioncall" | "customtoolcall":
            return call(node) or None
        case "functioncalloutput" | "customtoolcalloutput" | "functioncallresult" | "functionresult":
            return result(node)
        case "mcpcall" | "websearchcall" | "filesearchcall" | "codeinterpretercall" | "computercall":
            return [_hosted_call(node)]
        case "reasoning" | "mcplisttools" | "itemreference":
            return []
        case "imageurl" | "inputimage" | "inputaudio" | "inputfile" | "file" | "audio" | "binary" | "blob" | "uri":
            return _file(node, role)
    if node.get("object") == "response":
        return walk(node.get("output"), "assistant") or []
    if isinstance(details := node.get("step_details"), dict):
        return walk(details.get("tool_calls"), "assistant") or []
    return None


def _hosted_call(node: Node) -> Call:
    """Read a tool that OpenAI runs itself, whose one item is both the call and the result."""
    args = parsed(first(node, ("arguments", "action"))) or {k: node[k] for k in ("queries", "code") if k in node}
    outcome = Result(first(node, ("error", "output", "outputs", "results")), failed=bool(node.get("error")))
    name = label(node, ("name",)) or str(node.get("type")).removesuffix("_call")
    return Call(name, args, label(node, ("id",)), outcome)


def _file(node: Node, role: str) -> Parts:
    held = first(node, ("image_url", "input_audio", "file"))
    source = held if isinstance(held, dict) else node
    data = held if isinstance(held, str) else first(source, ("url", "data", "file_data", "content"))
    kind = first(source, ("mediaType", "media_type", "mimeType", "mime_type"))
    return media(role, kind or next((k for k in ("image", "audio") if k in kind_of(node)), "file"), data)
