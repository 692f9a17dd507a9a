"""Telling what a command answered from what it logged."""

import json
import re
from typing import Any, NamedTuple

from tracemine.agents.connection import CallError, quoted

_OPENING = re.compile(r'^\ufeff?(?=\{\s*["}])', re.MULTILINE)
_LEVEL = {"level", "levelname", "lvl", "log.level", "severity"}
_ENTRY = {"msg", "message", "event", "log", "logger", "time", "timestamp", "ts", "@timestamp"}
_DECODER = json.JSONDecoder()


class Printed(NamedTuple):
    """A JSON object that starts a line, and may run over several."""

    start: int
    text: str
    fields: dict[str, Any]

    @property
    def is_log(self) -> bool:
        keys = set(map(str.lower, self.fields))
        return bool(keys & _ENTRY and (keys & _LEVEL or keys <= _ENTRY))

    @property
    def may_be_log(self) -> bool:
        return not (_LEVEL | _ENTRY).isdisjoint(map(str.lower, self.fields))


def objects(output: bytes) -> list[Printed]:
    text, found, end = output.decode(errors="replace"), [], 0
    while opening := _OPENING.search(text, end):
        start = opening.end()
        try:
            fields, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            end = max(getattr(error, "pos", len(text)), start + 1)
            # A reply that is broken is still the reply: nothing printed before it may stand in for it.
            fields = dict.fromkeys(re.findall(r'"(\w+)"\s*:', text[start:end]))
        found.append(Printed(start, text[start:end], fields))
    return found


def without(output: bytes, found: list[Printed]) -> str:
    """Return what was printed apart from these objects."""
    text, ends = output.decode(errors="replace"), [0, *(item.start + len(item.text) for item in found)]
    return "".join(text[a:b] for a, b in zip(ends, [*(item.start for item in found), None], strict=True))


def last_object(output: bytes) -> bytes:
    """Return the last object that is not a log entry, or else all that was printed."""
    found = [item for item in objects(output) if not item.is_log]
    return found[-1].text.encode() if found else output


def reply_in(output: bytes) -> bytes:
    """Return the last object with an `output`, or an error that follows it, passing over log entries."""
    printed = objects(output)
    found = [item for item in printed if not item.is_log]
    if not found:
        if printed:
            raise CallError(f"printed log entries and no reply: {quoted(output)}")
        return output
    replies = [item for item in found if "output" in item.fields]
    reply = ([item for item in replies if not item.may_be_log] or replies or found)[-1]
    errors = [item for item in found if item.fields.get("error") and not item.may_be_log]
    return max([reply, *errors], key=lambda item: item.start).text.encode()
