"""An HTTP endpoint with a shape of its own: the body that it takes, and where its reply keeps each part."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from tracemine.agents.connection import CallError, Request, parse_json, quoted
from tracemine.config import AgentSettings
from tracemine.errors import InputError
from tracemine.text import as_text, decoded, excerpt

_FIELD = re.compile(r"\{\{\s*(.*?)\s*\}\}")
_FIELDS = ("input", "messages", "history", "state", "tools_url", "trial_id", "now")
_LISTS = ("tool_calls", "handoffs")
_LINES = re.compile(r"nd-?json|jsonl|json-?lines|json-seq|stream\+json")
_OPENS_A_STREAM = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry)?:")
_UNFINISHED = ("length", "max_tokens", "content_filter", "error")
_WHY_ENDED = re.compile(r"(finish|stop|done)_?reason", re.IGNORECASE)
_FAILURE = re.compile(r"((run|response|stream|workflow)[._-]?)?(error|failed|incomplete|abort)", re.IGNORECASE)


class Shape:
    def __init__(self, settings: AgentSettings) -> None:
        self._is_chat = settings.preset == "openai"
        chat = {"model": settings.model or "default", "messages": "{{messages}}"}
        self._body = chat | (settings.body or {}) if self._is_chat else settings.body
        self._paths = {key: _compiled(key, path) for key, path in settings.reply.items()}
        try:
            _filled(self._body, dict.fromkeys(_FIELDS))
        except KeyError as unknown:
            raise InputError(
                f"[agent] body has {{{{{unknown.args[0]}}}}}, which is none of {', '.join(_FIELDS)}. Correct it."
            ) from None

    def body(self, request: Request) -> Request:
        if self._body is None:
            return request
        filled: Request = _filled(self._body, {"now": None, **request, "history": request["messages"][:-1]})
        return filled

    def reply(self, data: bytes, content_type: str) -> bytes:
        """Return the reply in our own shape. Its other keys stay, since they may tell of an error or a call."""
        events = _events(data, content_type.lower())
        if events is None and not (self._paths or self._is_chat):
            return data
        documents = [parse_json(data)] if events is None else events
        objects = [document for document in documents if isinstance(document, dict)]
        reply = _from_chat(objects) if self._is_chat else _joined(objects)
        for key, path in self._paths.items():
            try:
                found = [path.search(document) for document in documents]
            except ValueError:
                raise CallError(f"sent what [agent] reply.{key} does not fit: {quoted(data)}") from None
            # A filter that an event does not match gives false.
            reply[key] = _together(key, [part for part in found if part is not None and part is not False])
        if events and (failure := next(filter(None, map(_failure, objects)), None)):
            reply["error"] = failure
        endings = [ending for one in objects for ending in _endings(one)]
        if endings and endings[-1] in _UNFINISHED:
            reply["error"] = reply.get("error") or f"its reply was cut short ({endings[-1]})"
        if reply.get("output") is None and not (reply.get("tool_calls") or reply.get("error")):
            reply["error"] = f"no answer was found in {quoted(data)}; say where it is with [agent] reply.output"
        return to_json({"output": None, **reply})


def _compiled(key: str, path: str) -> Any:
    import jmespath

    try:
        return jmespath.compile(path)
    except ValueError:
        raise InputError(
            f"[agent] reply.{key} is not a JMESPath expression, such as data.answer. Correct it."
        ) from None


def _failure(event: dict[str, Any]) -> Any:
    is_failure = any(_FAILURE.fullmatch(str(event.get(key))) for key in ("event", "type"))
    return event.get("error") or (is_failure and event)


def _endings(event: dict[str, Any]) -> Iterator[str]:
    """Yield why the model stopped, from where the chat APIs say it."""
    choices = event.get("choices")
    for part in (event, event.get("delta"), *(choices[:1] if isinstance(choices, list) else ())):
        if isinstance(part, dict):
            yield from (str(why).lower() for key, why in part.items() if why and _WHY_ENDED.fullmatch(key))


def _filled(template: Any, values: Mapping[str, Any]) -> Any:
    """Fill parsed JSON in one pass, so that quotes and braces in what a user said stay text."""
    if isinstance(template, dict):
        return {key: _filled(value, values) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, values) for value in template]
    if not isinstance(template, str):
        return template
    if (found := _FIELD.match(template)) and found.end() == len(template):
        return values[found[1]]
    return _FIELD.sub(lambda found: "" if values[found[1]] is None else as_text(values[found[1]]), template)


def _events(data: bytes, content_type: str) -> list[Any] | None:
    """Return the events of a streamed reply, or None for one that is not."""
    if "event-stream" in content_type or _OPENS_A_STREAM.match(data):
        return list(_sent_events(data.decode("utf-8-sig", "replace")))
    lines = [line for line in data.replace(b"\x1e", b"").split(b"\n") if line.strip()]
    if _LINES.search(content_type):
        return list(map(parse_json, lines))
    # Many servers call their lines plain JSON or text.
    with suppress(CallError):
        if len(lines) > 1 and isinstance(parse_json(lines[0]), dict):
            return list(map(parse_json, lines))
    return None


def _sent_events(text: str) -> Iterator[Any]:
    """Yield each event's object, or its text as `data`, with its name as `event`."""
    blocks = re.sub(r"\r\n?", "\n", text).split("\n\n")
    for number, block in enumerate(blocks, 1):
        fields = [
            (name, value.removeprefix(" ")) for name, _, value in (one.partition(":") for one in block.split("\n"))
        ]
        lines = [value for name, value in fields if name == "data"]
        named = {name: value.strip() for name, value in fields if name == "event"}
        if (lines or named) and lines != ["[DONE]"]:
            sent = decoded(data := "\n".join(lines))
            if number == len(blocks) and sent is data and data.startswith(("{", "[")):
                raise CallError("broke off its reply in the middle of an event")
            yield named | (
                sent if sent and isinstance(sent, dict) else {"data": _unquoted(data) if sent is data else sent}
            )


def _unquoted(data: str) -> Any:
    with suppress(CallError):
        return parse_json(data.encode()) if data.startswith('"') else data
    return data


def _joined(objects: list[dict[str, Any]]) -> dict[str, Any]:
    parts: dict[str, list[Any]] = {}
    for key, value in (item for document in objects for item in document.items()):
        parts.setdefault(key, []).extend([] if value is None else [value])
    return {key: _together(key, found) for key, found in parts.items()}


def _together(key: str, parts: list[Any]) -> Any:
    """Return what the events say as one: an answer's pieces joined, lists in one, and otherwise the last word."""
    if not parts:
        return None
    # A piece such as [1] has been read as JSON.
    texts = [part for part in parts if isinstance(part, str)]
    if key == "output" and texts and not any(part and isinstance(part, dict) for part in parts):
        return "".join(map(as_text, parts))
    if key in _LISTS or all(isinstance(part, list) for part in parts):
        return [item for part in map(decoded, parts) for item in (part if isinstance(part, list) else [part]) if item]
    return parts[-1]


def _from_chat(chunks: list[dict[str, Any]]) -> dict[str, Any]:
    """Read a chat completion, whole or in chunks."""
    reply = _joined([{key: value for key, value in chunk.items() if key != "choices"} for chunk in chunks])
    try:
        choices = [chunk["choices"][0] for chunk in chunks if chunk.get("choices")]
        messages = [choice.get("message") or choice.get("delta") or {} for choice in choices]
        pieces = [message.get("content") or message.get("refusal") or "" for message in messages]
        texts = (one if isinstance(one, str) else "".join(part.get("text", "") for part in one) for one in pieces)
        reply["output"] = "".join(texts) or None
        # In this API an empty list says only that the client has nothing to run.
        if calls := _streamed_calls([one for message in messages for one in message.get("tool_calls") or ()]):
            reply["tool_calls"] = calls
        finish = next((choice["finish_reason"] for choice in reversed(choices) if choice.get("finish_reason")), None)
    except (LookupError, TypeError, AttributeError):
        raise CallError(f"did not send a chat completion: {excerpt(chunks, 200)}") from None
    if finish == "tool_calls":
        raise CallError("asked for its tools to be run, as a bare model does; test that with `run --prompt`")
    if not finish and any("delta" in choice for choice in choices):
        reply["error"] = reply.get("error") or "its reply was cut short (no finish_reason)"
    return reply


def _streamed_calls(pieces: list[dict[str, Any]]) -> list[dict[str, str]]:
    calls: list[dict[str, str]] = []
    latest: dict[Any, dict[str, str]] = {}
    for piece in pieces:
        function, index = piece.get("function") or {}, piece.get("index")
        if function.get("name"):
            latest[index] = {"name": function["name"], "arguments": ""}
            calls.append(latest[index])
        latest[index]["arguments"] += as_text(function.get("arguments") or "")
    return calls
