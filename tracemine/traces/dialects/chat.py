"""A message with a role. This is OpenAI chat, and the outer shell of nearly every other dialect."""

from tracemine.text import as_text
from tracemine.traces.dialects.parts import Definition, Node, Part, Parts, Said, Walk, call, kind_of, label, result
from tracemine.traces.values import first, parsed, unpacked

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "bot", "chatbot", "agent", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython", "tool-response", "tool_result", "toolresult"), "tool"),
}
_CONTENTS = ("parts", "content", "contents", "blocks", "items", "_content", "text", "message", "refusal")
_CALLS = ("tool_calls", "toolCalls", "toolInvocations", "toolExecutionRequests", "function_call")


def read(node: Node, role: str, walk: Walk) -> Parts:
    spelt = node.get("role") or node.get("_role") or node.get("messageType")
    if isinstance(spelt, str) and (known := ROLES.get(spelt) or ROLES.get(spelt.rpartition(".")[2].lower())):
        return message(node, known, walk)
    if isinstance(function := node.get("function"), dict):
        is_offered = "arguments" not in function and ("parameters" in function or "description" in function)
        return [Definition(node)] if is_offered else call(function, label(node, ("id",))) or None
    if isinstance(choices := node.get("choices"), list) and choices and isinstance(choice := choices[0], dict):
        return walk(first(choice, ("message", "delta", "text")), "assistant")
    if role == "assistant" and isinstance(first(node, _CALLS[:2]), list) and node.keys() <= _BARE_MESSAGE:
        return message(node, role, walk)
    return None


_BARE_MESSAGE = {*_CONTENTS, *_CALLS, "additional_kwargs", "reasoning", "reasoning_content", "finish_reason", "usage"}


def message(node: Node, role: str, walk: Walk) -> list[Part]:
    """Read a message whose role is known: its text as one part, then its calls."""
    content = next((value for key in _CONTENTS if (value := node.get(key))), None)
    extra = kwargs if isinstance(kwargs := node.get("additional_kwargs"), dict) else {}
    requested = next((value for key in _CALLS if (value := node.get(key) or extra.get(key))), None)
    if role == "tool" and not requested:
        return _tool_message(node | {"tool_call_id": extra["tool_call_id"]} if "tool_call_id" in extra else node, walk)
    role = "assistant" if role == "tool" else role
    parts = _content(content, role, walk)
    if parts and isinstance(parts[0], Said):
        parts[0].speaker = label(node, ("name", "source"))
    if requested:
        # LangChain lists a call here and again as a block of the content.
        requested = parsed(requested)
        calls = [
            part
            for item in (requested if isinstance(requested, list) else [requested])
            for part in walk(item, role) or call(item)
        ]
        parts = [part for part in parts if isinstance(part, Said)] + calls if calls else parts
    return parts


def _content(content: object, role: str, walk: Walk) -> list[Part]:
    if content is None:
        return []
    if isinstance(content, str):
        # Span attributes hold only strings, so blocks often arrive as JSON inside the content.
        blocks = parsed(content) if content.startswith(("[{", '{"')) else None
        blocks = blocks if isinstance(blocks, list) else [blocks] if _is_block(blocks) else []
        if not blocks or not all(isinstance(block, dict) and walk(block, role) is not None for block in blocks):
            return [Said(role, content)]
        content = blocks
    parts = walk(content, role)
    if parts is None:
        return [Said(role, as_text(content))]
    joined: list[Part] = []
    texts: list[str] = []
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if not isinstance(part, Said):
            joined.append(part)
            continue
        texts.append(part.text)
        if not (isinstance(following, Said) and following.role == part.role):
            joined.append(Said(part.role, "\n".join(texts)))
            texts = []
    return joined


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
        if held := [part for part in walk(blocks, "tool") or () if not isinstance(part, Said)]:
            return held
    if isinstance(responses := node.get("responses"), list):
        return [part for response in responses for part in result(response)]
    return result(node | {"result": content} if content is not None else node)
