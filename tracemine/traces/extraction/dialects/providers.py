"""The model providers' own blocks: Anthropic, Bedrock, Gemini, and OpenAI's Responses and Assistants."""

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


def read_anthropic(node: Node, role: str, walk: Walk) -> Parts:
    kind = kind_of(node).removesuffix("block")
    if kind.endswith("tooluse"):
        return call(node) or None
    if kind.endswith("toolresult"):
        return result(node)
    if kind in ("thinking", "redactedthinking"):
        return []
    if kind in ("image", "document") and first(node, ("source", "image", "data", "url", "source_type")):
        source = held if isinstance(held := node.get("source"), dict) else node
        kind = first(source, ("media_type", "mediaType", "mimeType", "mime_type")) or kind
        return media(role, kind, first(source, ("data", "image", "url")))
    return None


def read_bedrock(node: Node, role: str, walk: Walk) -> Parts:
    if "toolUse" in node:
        return call(node["toolUse"]) or None
    if "toolResult" in node:
        return result(node["toolResult"]) or None
    if "reasoningContent" in node or "cachePoint" in node:
        return []
    for kind in ("image", "document", "video"):
        if isinstance(file := node.get(kind), dict) and isinstance(source := file.get("source"), dict):
            return media(role, kind, source.get("bytes"))
    return None


_PART_KEYS = {"text", "thought", "thought_signature", "thoughtSignature"}


def read_gemini(node: Node, role: str, walk: Walk) -> Parts:
    if isinstance(candidates := node.get("candidates"), list) and candidates and isinstance(candidates[0], dict):
        return walk(candidates[0].get("content"), "assistant")
    if requested := first(node, ("function_call", "functionCall")):
        return call(requested) or None
    if response := first(node, ("function_response", "functionResponse")):
        return result(response) or None
    if isinstance(file := first(node, ("inline_data", "inlineData", "file_data", "fileData")), dict):
        return media(role, first(file, ("mime_type", "mimeType")) or "file", file.get("data"))
    # The SDK dumps a part with every other field as null.
    if isinstance(text := node.get("text"), str) and all(key in _PART_KEYS or node[key] is None for key in node):
        return [] if node.get("thought") else [Said(role, text)]
    return None


def read_responses(node: Node, role: str, walk: Walk) -> Parts:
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
