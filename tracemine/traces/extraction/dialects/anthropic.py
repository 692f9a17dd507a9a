"""The content blocks of Anthropic's Messages API."""

from tracemine.traces.extraction.dialects.parts import Node, Parts, Walk, call, kind_of, media, result
from tracemine.traces.extraction.values import first


def read(node: Node, role: str, walk: Walk) -> Parts:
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
