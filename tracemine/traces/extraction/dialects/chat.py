"""A message with a role, the outer shell of nearly every dialect, and the requests and responses around messages."""

from typing import Any

from tracemine.text import as_text
from tracemine.traces.extraction.dialects.parts import (
    Call,
    Definition,
    Node,
    Part,
    Parts,
    Said,
    Walk,
    call,
    joined,
    kind_of,
    label,
    result,
)
from tracemine.traces.values import first, parsed, unpacked

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "bot", "chatbot", "agent", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "tool-response", "tool_result", "toolresult"), "tool"),
}
_CONTENTS = ("parts", "content", "contents", "blocks", "items", "_content", "text", "message", "refusal")
_CALLS = ("tool_calls", "toolCalls", "toolInvocations", "toolExecutionRequests", "function_call")

_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction", "system_prompt", "systemPrompt")
_SETTINGS = ("config", "toolConfig", "kwargs")
_HELD = (
    *("messages", "input_messages", "output_messages", "contents", "message", "new_message", "user_msg", "parts"),
    *("input", "inputs", "prompt", "output", "outputs", "response", "replies", "completion", "result", "content"),
    *("items", "args", "kwargs", "update", "request", "body", "data", "value", "chat_ctx", "blocks"),
)


def read_chat(node: Node, role: str, walk: Walk) -> Parts:
    if isinstance(spelt := node.get("role") or node.get("_role") or node.get("messageType"), str):
        if known := ROLES.get(spelt) or ROLES.get(spelt.rpartition(".")[2].lower()):
            return message(node, known, walk)
        if "content" in node:
            # The role is a name: an agent's in an output, and in an input that of the tool whose result this is.
            return message(node, role, walk) if role == "assistant" else result(node | {"name": spelt})
    if isinstance(function := node.get("function"), dict):
        is_offered = "arguments" not in function and ("parameters" in function or "description" in function)
        return [Definition(node)] if is_offered else call(function, label(node, ("id",))) or None
    if node.get("type") == "custom" and isinstance(custom := node.get("custom"), dict) and "input" in custom:
        return call(custom, label(node, ("id",))) or None
    if isinstance(choices := node.get("choices"), list) and choices and isinstance(choice := choices[0], dict):
        reply = first(choice, ("message", "delta"))
        return message(reply if isinstance(reply, dict) else choice, "assistant", walk)
    if role == "assistant" and "type" not in node and "messages" not in node and _is_reply(node):
        return message(node, role, walk) or None
    return None


def message(node: Node, role: str, walk: Walk) -> list[Part]:
    """Read a message whose role is known: its text as one part, then its calls."""
    extra = kwargs if isinstance(kwargs := node.get("additional_kwargs"), dict) else {}
    requested = _filled(node, _CALLS) or (extra and _filled(extra, _CALLS))
    if role == "tool" and not requested:
        return _tool_message(node | {"tool_call_id": extra["tool_call_id"]} if "tool_call_id" in extra else node, walk)
    role = "assistant" if role == "tool" else role
    parts = _content(_filled(node, _CONTENTS), role, walk)
    if not requested:
        return parts
    requested = parsed(requested)
    items = requested if isinstance(requested, list) else [requested]
    calls = [part for item in items for part in walk(item, role) or call(item) if isinstance(part, Call)]
    # LangChain lists a call here and again as a block of the content.
    texts = [part for part in parts if not (calls and isinstance(part, Call))]
    # Calls that hold their results are a summary of what led up to the text.
    return [*calls, *texts] if all(part.result for part in calls) else [*texts, *calls]


def read_envelopes(node: Node, role: str, walk: Walk) -> Parts:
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


def _is_reply(node: Node) -> bool:
    """Tell a model's reply that gives no role from a plain object."""
    return bool(first(node, _CALLS[:2]) or ("finish_reason" in node and node.get("content")))


def _filled(node: Node, keys: tuple[str, ...]) -> object:
    for key in keys:
        if value := node.get(key):
            return value
    return None


def _content(content: object, role: str, walk: Walk) -> list[Part]:
    if not content:
        return []
    if isinstance(content, str) and content[0] not in "[{":
        return [Said(role, content, is_whole=True)]
    parts = _encoded_blocks(content, role, walk) if isinstance(content, str) else walk(content, role)
    if parts is None:
        return [Said(role, as_text(content), is_whole=True)]
    return [Said(part.role, part.text, is_whole=True) if isinstance(part, Said) else part for part in parts]


def _encoded_blocks(text: str, role: str, walk: Walk) -> Parts:
    """Read blocks that arrive as JSON inside the content, because span attributes hold only strings."""
    if not text.startswith(("[{", '{"')):
        return None
    value = parsed(text)
    blocks = value if isinstance(value, list) else [value] if _is_block(value) else []
    read_chat = [parts for block in blocks if isinstance(block, dict) and (parts := walk(block, role)) is not None]
    return joined([part for parts in read_chat for part in parts]) if blocks and len(read_chat) == len(blocks) else None


def _is_block(value: object) -> bool:
    """Tell one encoded block from an answer that the model gave as JSON."""
    return isinstance(value, dict) and (
        "role" in value or kind_of(value) in ("function", "tooluse", "toolcall", "functioncall", "toolresult")
    )


def _tool_message(node: Node, walk: Walk) -> list[Part]:
    content = first(node, _CONTENTS)
    if "tool_call_id" not in node and isinstance(blocks := unpacked(content), list | dict):
        # Here the content holds the results. Langfuse's LangChain handler puts tool definitions here as well.
        if isinstance(blocks, dict) and "name" in blocks and ("input_schema" in blocks or "parameters" in blocks):
            return [Definition(blocks)]
        held: list[Part] = [part for part in walk(blocks, "tool") or () if not isinstance(part, Said)]
        if held:
            return held
    if isinstance(responses := node.get("responses"), list):
        return [part for response in responses for part in result(response)]
    return result(node | {"result": content} if content is not None else node)


def _messages(value: Any, key: str, role: str, walk: Walk) -> Parts:
    value = parsed(value)
    if isinstance(value, str):
        return walk(value, role) if key == "contents" else None
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        value = [parsed(item) for item in value]
        if key not in ("messages", "contents", "parts"):
            value = [item for item in value if not isinstance(item, str)]
    elif isinstance(value, list) and key == "args":
        value = [item for item in value if _may_be_messages(item)]
    return walk(value, role)


def _may_be_messages(argument: Any) -> bool:
    """Tell messages from a function's other arguments, such as a list of passages."""
    if not isinstance(argument, list) or not argument:
        return isinstance(argument, dict)
    head = argument[0]
    return head in ROLES if isinstance(head, str) else _may_be_messages(head)
