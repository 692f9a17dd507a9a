"""Gemini and Vertex AI, in the REST API's camelCase and the Python SDK's snake_case."""

from tracemine.traces.extraction.dialects.parts import Node, Parts, Said, Walk, call, media, result
from tracemine.traces.extraction.values import first

_PART_KEYS = {"text", "thought", "thought_signature", "thoughtSignature"}


def read(node: Node, role: str, walk: Walk) -> Parts:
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
