"""Objects around messages: a request with its system prompt and tools, a response, a function's arguments."""

from typing import Any

from tracemine.traces.extraction.dialects.chat import message
from tracemine.traces.extraction.dialects.parts import Definition, Node, Part, Parts, Said, Walk, call, result
from tracemine.traces.extraction.values import first, parsed

_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt", "systemPrompt")
_SETTINGS = ("config", "toolConfig", "kwargs")
_HELD = (
    *("messages", "input_messages", "output_messages", "contents", "message", "new_message", "user_msg", "parts"),
    *("input", "inputs", "prompt", "output", "outputs", "response", "replies", "completion", "result", "content"),
    *("items", "args", "kwargs", "update", "request", "body", "data", "value", "chat_ctx", "blocks"),
)


def read(node: Node, role: str, walk: Walk) -> Parts:
    if "name" in node or "tool_name" in node:
        if "arguments" in node or "tool_kwargs" in node or ("id" in node and ("args" in node or "input" in node)):
            return call(node) or None
        if "call_id" in node or "tool_call_id" in node or ("id" in node and "response" in node):
            return result(node)
    if isinstance(origin := node.get("origin"), dict) and "result" in node:
        return result(origin | {"result": node["result"]}, failed=node.get("error") is True)
    if "content" in node and isinstance(source := node.get("source"), str) and "type" in node:
        return message(node, "user" if source == "user" else "assistant", walk)
    # An object with one key is often a step's output under the step's name.
    for key in node if len(node) == 1 and isinstance(next(iter(node.values())), dict) else _HELD:
        if key in node and (parts := _messages(node[key], key, role, walk)):
            return [*preamble(node, walk), *parts]
    return None


def _messages(value: Any, key: str, role: str, walk: Walk) -> Parts:
    value = parsed(value)
    if isinstance(value, str):
        return walk(value, role) if key == "contents" else None
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        value = [parsed(item) for item in value]
        if key not in ("messages", "contents", "parts"):
            value = [item for item in value if not isinstance(item, str)]
    elif isinstance(value, list) and key == "args":
        value = [item for item in value if not isinstance(item, str)]
    return walk(value, role)


def preamble(node: Node, walk: Walk) -> list[Part]:
    """Return the system prompt and the tools that a request carries beside its messages."""
    parts: list[Part] = []
    for place in (node, *(node.get(key) for key in _SETTINGS)):
        if isinstance(place, dict):
            prompts = walk(first(place, _SYSTEM), "system") or ()
            parts += [Said("system", part.text) for part in prompts if isinstance(part, Said)]
            parts += definitions(first(place, ("tools", "functions")))
    return parts


def definitions(tools: Any) -> list[Part]:
    found: list[Part] = []
    for tool in map(parsed, tools if isinstance(tools := parsed(tools), list) else ()):
        if isinstance(tool, dict):
            group = first(tool, ("function_declarations", "functionDeclarations"))
            found += map(Definition, group if isinstance(group, list) else [tool.get("toolSpec", tool)])
    return found
