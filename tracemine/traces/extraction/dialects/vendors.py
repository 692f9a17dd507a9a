"""The blocks and messages that each model provider and framework has of its own."""

import re
from dataclasses import replace
from typing import Any

from tracemine.traces.extraction.dialects.chat import ROLES, message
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
from tracemine.traces.values import first, media_marker, parsed, unpacked

_PART_KEYS = {"text", "thought", "thought_signature", "thoughtSignature"}

_EVENT = re.compile(r"gen_ai\.(\w+)\.message")
_NUMBERED = re.compile(r"[\w.]+\.0\.")
_DEPTH = 16
_WRAPPERS = ("message_content", "tool_call")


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
    match kind := kind_of(node):
        case "text" | "inputtext" | "outputtext" | "refusal" | "textpart" | "textcontent" | "textblock":
            text = first(node, ("text", "content", "refusal", "value"))
            text = text.get("value") if isinstance(text, dict) else text
            return [Said(role, str(text))] if text is not None else []
        case "functioncall" | "customtoolcall":
            return call(node) or None
        case "functioncalloutput" | "customtoolcalloutput" | "functioncallresult" | "functionresult":
            return result(node)
        case "reasoning" | "mcplisttools" | "itemreference":
            return []
        case "imageurl" | "inputimage" | "inputaudio" | "inputfile" | "file" | "audio" | "binary" | "blob" | "uri":
            return _file(node, role)
        case _ if kind and (parts := _built_in(node, kind)) is not None:
            return parts
    if node.get("object") == "response":
        return walk(node.get("output"), "assistant") or []
    if isinstance(details := node.get("step_details"), dict):
        return walk(details.get("tool_calls"), "assistant") or []
    return None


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
        return call(node) or None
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


def read_otel(node: Node, role: str, walk: Walk) -> Parts:
    match kind_of(node).removesuffix("part"):
        case "servertoolcall" if isinstance(details := node.get("server_tool_call"), dict):
            return call({"arguments": first(details, ("arguments", "input")) or _untyped(details)} | node)
        case "servertoolcallresponse":
            details = node.get("server_tool_call_response")
            told = (
                first(details, ("response", "content")) or _untyped(details) if isinstance(details, dict) else details
            )
            return result({"result": told} | node)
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
    if "." in "".join(node) and any(key.startswith("message.") or _NUMBERED.match(key) for key in node):
        return walk(unflattened(node), role)
    return None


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


def _built_in(node: Node, kind: str) -> Parts:
    """Read the items of OpenAI's built-in tools."""
    match kind:
        case "mcpcall" if approval := label(node, ("approval_request_id",)):
            # Under the id of the request for approval, which is the same call.
            made = _hosted_call(node)
            return [Call(made.name, made.args, approval), replace(made.result or Result(None), call_id=approval)]
        case "mcpapprovalresponse":
            denial = Result(node.get("reason") or "not approved", label(node, ("approval_request_id",)), failed=True)
            return [] if node.get("approve") else [denial]
        case "mcpcall" | "websearchcall" | "filesearchcall" | "codeinterpretercall" | "imagegenerationcall":
            return [_hosted_call(node)]
        case "shellcall" | "localshellcall" | "applypatchcall" | "toolsearchcall" | "computercall":
            return [replace(_hosted_call(node), id=label(node, ("call_id",)), result=None)]
        case "shellcalloutput" | "localshellcalloutput" | "applypatchcalloutput" | "computercalloutput":
            return result(node)
        case "toolsearchoutput":
            return [Result(node.get("tools"), label(node, ("call_id",)), "tool_search")]
    return None


def _hosted_call(node: Node) -> Call:
    """Read a tool that OpenAI runs itself, whose one item is both the call and the result."""
    args = parsed(first(node, ("arguments", "action", "operation")))
    args = args if isinstance(args, dict) else {k: node[k] for k in ("queries", "code", "revised_prompt") if k in node}
    told = first(node, ("error", "output", "outputs", "results"))
    if isinstance(image := node.get("result"), str) and told is None:
        told = image if image.startswith("[") else media_marker("image", image)
    outcome = Result(told, failed=bool(node.get("error")) or node.get("status") == "failed")
    name = label(node, ("name",)) or str(node.get("type")).removesuffix("_call")
    return Call(name, args, label(node, ("id",)), outcome)


def _untyped(details: Node) -> Node:
    return {key: value for key, value in details.items() if key != "type"}


def _file(node: Node, role: str) -> Parts:
    held = first(node, ("image_url", "input_audio", "file"))
    source = held if isinstance(held, dict) else node
    data = held if isinstance(held, str) else first(source, ("url", "data", "file_data", "content"))
    kind = first(source, ("mediaType", "media_type", "mimeType", "mime_type"))
    return media(role, kind or next((k for k in ("image", "audio") if k in kind_of(node)), "file"), data)


class _Branch(dict[str, Any]):
    """An object that a path spells, as against one that is an attribute's value."""


def _listed(value: Any) -> Any:
    if not isinstance(value, _Branch):
        return value
    if value and all(key.isdecimal() and len(key) < 9 for key in value):
        return [_listed(value[key]) for key in sorted(value, key=int)]
    return {key: _listed(item) for key, item in value.items()}
