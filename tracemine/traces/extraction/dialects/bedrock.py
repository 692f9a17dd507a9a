"""The content blocks of Amazon Bedrock's Converse API. A text block is the same as Gemini's."""

from tracemine.traces.extraction.dialects.parts import Node, Parts, Walk, call, media, result


def read(node: Node, role: str, walk: Walk) -> Parts:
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
