"""A conversation with tools, as Anthropic's messages and as OpenAI's chat completions spell it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from tracemine.judge.request import Usage, tokens_in
from tracemine.runner.prompting.scripts import Script
from tracemine.text import as_text, decoded

MAX_TOKENS = 16_000
_CHOICES = ("anyOf", "oneOf", "allOf")
_CACHED = {"cache_control": {"type": "ephemeral"}}
_ENDED = ("end_turn", "stop_sequence", "tool_use", "stop", "tool_calls", "function_call", "eos", "eos_token", "")

Chat = list[dict[str, Any]]


class Asked(NamedTuple):
    id: str
    name: str
    args: Any
    """Text, if the model did not write JSON."""


class Result(NamedTuple):
    call: Asked
    text: str
    failed: bool


class Step(NamedTuple):
    model: str
    text: str
    calls: list[Asked]
    usage: Usage
    cut_short: str | None
    """The provider's reason, unless the model ended of its own accord."""


class Wire(ABC):
    """The body of the next request. It grows with each reply that is read and each result that is added."""

    body: dict[str, Any]
    limit: str
    """The key that limits the tokens of a reply."""

    def __init__(self, script: Script) -> None:
        self._names = {_legal(tool.name): tool.name for tool in script.tools}

    @abstractmethod
    def read(self, reply: Any) -> Step:
        """Raises LookupError, TypeError, ValueError or AttributeError for what is not this API's reply."""

    @abstractmethod
    def add(self, results: Sequence[Result]) -> None: ...

    @property
    def tokens(self) -> int:
        return tokens_in(as_text(self.body))

    def _asked(self, call_id: str, name: str, args: Any) -> Asked:
        return Asked(call_id, self._names.get(name, name), decoded(args or {}))


class Messages(Wire):
    limit = "max_tokens"

    def __init__(self, script: Script, chat: Chat) -> None:
        super().__init__(script)
        self.body = {"model": script.model, "max_tokens": MAX_TOKENS, "messages": _blocks(chat)}
        if script.system.strip():
            self.body["system"] = [{"type": "text", "text": script.system, **_CACHED}]
        if script.tools:
            self.body["tools"] = [
                {
                    "name": _legal(one.name),
                    "description": one.description or "",
                    "input_schema": _object(one.parameters),
                }
                for one in script.tools
            ]

    def read(self, reply: Any) -> Step:
        blocks, used, stop = reply["content"], reply["usage"], reply["stop_reason"]
        # Thinking must come back as it was signed, and empty text is refused.
        kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        self.body["messages"].append({"role": "assistant", "content": kept})
        counts = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
        fresh, written, read, cached = (int(used.get(name) or 0) for name in counts)
        return Step(
            str(reply["model"]),
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            [self._asked(one["id"], one["name"], one["input"]) for one in blocks if one["type"] == "tool_use"],
            Usage(fresh, written, read, cached),
            None if stop in _ENDED else str(stop),
        )

    def add(self, results: Sequence[Result]) -> None:
        blocks = [_result(one.call.id, one.text) | {"is_error": one.failed} for one in results]
        self.body["messages"].append({"role": "user", "content": blocks})


class Completions(Wire):
    limit = "max_completion_tokens"

    def __init__(self, script: Script, chat: Chat) -> None:
        super().__init__(script)
        messages: Chat = [{"role": "system", "content": script.system}] if script.system.strip() else []
        for message in chat:
            calls = [_function(call["id"], **call["function"]) for call in message.get("tool_calls", ())]
            messages.append(message | ({"tool_calls": calls} if calls else {"content": message["content"] or ""}))
        self.body = {"model": script.model.removeprefix("openai:"), "messages": messages}
        for one in script.tools:
            function = {
                "name": _legal(one.name),
                "description": one.description or "",
                "parameters": _object(one.parameters),
            }
            self.body.setdefault("tools", []).append({"type": "function", "function": function})

    def read(self, reply: Any) -> Step:
        choice, used = reply["choices"][0], reply.get("usage") or {}
        message, stop = choice["message"], str(choice.get("finish_reason") or "").lower()
        content = message.get("content") or message.get("refusal") or ""
        text = content if isinstance(content, str) else "".join(p["text"] for p in content if p.get("type") == "text")
        # Some servers give a call no id, or report no usage, which must not make them free of --max-cost.
        calls = [
            call | {"id": call.get("id") or f"call_{len(self.body['messages'])}_{at}"}
            for at, call in enumerate(message.get("tool_calls") or ())
        ]
        sent = int(used.get("prompt_tokens") or self.tokens)
        written = int(used.get("completion_tokens") or tokens_in(as_text(message)))
        cached = int((used.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)
        # With its other keys, since models that reason want their reasoning back.
        echoed = {key: value for key, value in message.items() if value}
        self.body["messages"].append({"content": None, **echoed, "role": "assistant", "tool_calls": calls})
        return Step(
            str(reply.get("model") or self.body["model"]),
            text,
            [self._asked(call["id"], call["function"]["name"], call["function"].get("arguments")) for call in calls],
            Usage(sent - cached if sent >= cached else sent, written, cached),
            None if stop in _ENDED else stop,
        )

    def add(self, results: Sequence[Result]) -> None:
        self.body["messages"] += [{"role": "tool", "tool_call_id": one.call.id, "content": one.text} for one in results]


def _legal(name: str) -> str:
    """Return a name that both APIs take. A digest keeps orders.find apart from orders_find."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name and len(name) <= 64 else f"{plain[:57]}_{sha256(name.encode()).hexdigest()[:6]}"


def _object(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema as one object, since neither API takes a choice or a reference at the top."""

    def resolved(part: Any) -> dict[str, Any]:
        named = schema.get("$defs") or schema.get("definitions") or {}
        return {**named.get(str(part.get("$ref")).rpartition("/")[2], {}), **part} if isinstance(part, dict) else {}

    top = resolved(schema)
    parts = [*(resolved(part) for key in _CHOICES for part in top.get(key, ())), top]
    fields = {name: field for part in parts for name, field in part.get("properties", {}).items()}
    return {key: top[key] for key in top if key not in (*_CHOICES, "$ref")} | {"type": "object", "properties": fields}


def _function(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    function = {"name": _legal(name), "arguments": as_text(_arguments(arguments))}
    return {"id": call_id, "type": "function", "function": function}


def _arguments(text: str) -> dict[str, Any]:
    return args if isinstance(args := decoded(text), dict) else {"input": args}


def _result(call_id: str, text: str) -> dict[str, Any]:
    return {"type": "tool_result", "tool_use_id": call_id, **({"content": text} if text.strip() else {})}


def _blocks(chat: Chat) -> Chat:
    """Return the chat in Anthropic's form, in which the two roles alternate, the user's first."""
    messages: Chat = []
    for message in chat:
        role, text = "assistant" if message["role"] == "assistant" else "user", message["content"] or ""
        if message["role"] == "tool":
            blocks = [_result(message["tool_call_id"], text)]
        else:
            blocks = [{"type": "text", "text": text if text.strip() else "(no text)"}] * bool(
                text.strip() or role == "user"
            )
        for call in message.get("tool_calls", ()):
            name, args = _legal(call["function"]["name"]), _arguments(call["function"]["arguments"])
            blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": args})
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    opener = {"role": "user", "content": [{"type": "text", "text": "(The conversation begins.)"}]}
    return messages if messages[0]["role"] == "user" else [opener, *messages]
