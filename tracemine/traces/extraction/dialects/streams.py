"""A reply that was logged as the events of its stream: server-sent events, JSON lines, or all that a generator gave."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from tracemine.traces.arguments import naming
from tracemine.traces.values import unpacked

_TEXT_KEY = re.compile(r"(?:text_?)?(?:delta|token|chunk|content|text|answer|response|reply|message|data)", re.I)
_KIND_KEYS = ("type", "event", "kind", "channel")
_EVENT = re.compile(r"^(?:event: ?(.*)\n)?data: ?(.*)", re.MULTILINE)
_names_a_piece = naming("token|chunk|delta|content")
_names_an_aside = naming(r"reason\w*|think\w*|thought|status|progress|process\w*|tool|step|log|source|citation|error")


def _is_stream(output: Any) -> bool:
    return isinstance(output, str) and output.startswith(("data:", "event:")) and "\n" in output


def joined_stream(output: Any) -> Any:
    """Return the text that a stream spells, or else its events. Any other output is returned as it is."""
    if isinstance(output, list) and all(isinstance(item, str) for item in output):
        whole = "".join(output)
        output = whole if len(output) > 5 or _is_stream(whole) else output
    if _is_stream(output):
        events = [_event(name, data) for name, data in _EVENT.findall(output.replace("\r", "")) if data != "[DONE]"]
    elif isinstance(output, str) and output.startswith('{"') and "}\n{" in output:
        events = [unpacked(line) for line in output.splitlines()]
    elif isinstance(output, list):
        # Passages and rows come in lists too, so here the pieces must say what they are.
        events = [event for event in output if isinstance(event, dict) and _is_piece(event)]
        return _spelt(events) or output
    else:
        return output
    return _spelt(events) or events


def _event(name: str, data: str) -> dict[str, Any]:
    held = unpacked(data)
    return {"event": name} | (held if isinstance(held, dict) else {"data": held})


def _is_piece(event: dict[str, Any]) -> bool:
    if kind := _kind(event, depth=0):
        return _names_a_piece(kind) or kind == "text"
    return len(event) == 1 and _names_a_piece(*event)


def _kind(event: dict[str, Any], depth: int = 1) -> str:
    inner = (_kind(item, depth - 1) for item in event.values() if depth and isinstance(item, dict))
    return " ".join(filter(None, (*(kind for key in _KIND_KEYS if isinstance(kind := event.get(key), str)), *inner)))


def _spelt(events: list[Any]) -> str | None:
    """Join the commonest kind of event that has text. A status line, a thought or a source is of another kind."""
    runs: dict[tuple[str, str], list[str]] = {}
    for event in events:
        if isinstance(event, dict) and not _names_an_aside(kind := _kind(event)):
            texts = (item for item in _texts(event) if _TEXT_KEY.fullmatch(item[0]))
            for key, text in islice(texts, 1):
                runs.setdefault((kind, key), []).append(text)
    pieces = max(runs.values(), key=len, default=[])
    return "".join(pieces) if len(pieces) > 1 else None


def _texts(value: Any, key: str = "", depth: int = 4) -> Iterator[tuple[str, str]]:
    """Yield each string with its key, and as it is: a piece may be a space, or look like JSON."""
    if isinstance(value, str):
        yield key, value
    elif depth and isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else [(key, item) for item in value[:1]]:
            yield from _texts(item, name, depth - 1)
