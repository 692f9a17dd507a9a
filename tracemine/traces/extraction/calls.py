"""Each tool call once. The same call shows in a model's output, in every later input, and as a span of its own."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from tracemine.models.conversation import ToolCall
from tracemine.text import as_text
from tracemine.traces.extraction.dialects.parts import Call, Part, Result, kind_of
from tracemine.traces.extraction.values import first, unpacked

_ERROR_TEXT = re.compile(
    r"\s*(?:error(?:\s*[:\-\n!]|\s*$| (?:\d|in\b|while|when|from|occurred|code\b|[a-z]+ing\b))"
    r"|\w{0,40}(?:Error|Exception)[:(]|traceback \(most recent"
    r"|an (?:\w+ )?error occurred|failed to \w|<tool_use_error>)",
    re.IGNORECASE,
)
_BLOCK_KEYS = {"type", "block_type", "text", "json", "value", "annotations", "_meta", "meta"}
_ENVELOPE_KEYS = {"content", "isError", "is_error", "status", "toolUseId"}


def identity(name: str, args: Any) -> tuple[str, str]:
    """Return what two sightings of one call share. Ids are often missing, and some models reuse them."""
    return name, json.dumps(args or {}, sort_keys=True)


def paired(parts: Iterable[Part]) -> list[Part]:
    """Put each result on the call that it answers, and return the other parts and the results that found none."""
    waiting = Waiting()
    rest: list[Part] = []
    previous = None
    for part in parts:
        if isinstance(part, Call):
            part.opens_message = part.opens_message or isinstance(previous, Result)
            waiting.add(part)
        previous = part
        if not (isinstance(part, Result) and waiting.answer(part)):
            rest.append(part)
    return [part for part in rest if not (isinstance(part, Call) and not part.result and waiting.is_restated(part))]


class Waiting:
    """Calls that have no result yet."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, str | None], deque[Call]] = {}
        self._answered: dict[str | None, Call] = {}

    def add(self, call: Call) -> None:
        for key in (("id", call.id), ("name", call.name), ("any", None)):
            self._queues.setdefault(key, deque()).append(call)

    def answer(self, result: Result) -> bool:
        """Give a result to the oldest call with its id, or failing an id, with its name."""
        by_id = ("id", result.call_id)
        known = result.call_id is not None and by_id in self._queues
        queue = self._queues.get(by_id if known else ("name", result.name) if result.name else ("any", None))
        while queue and queue[0].result is not None:
            queue.popleft()
        if not queue or (not known and result.call_id and queue[0].id):
            return False
        call = self._answered[result.call_id] = queue.popleft()
        call.result = result
        return True

    def is_restated(self, call: Call) -> bool:
        """Tell whether a call with no result repeats one that has it, id and all, as a summary of a step does."""
        twin = self._answered.get(call.id) if call.id else None
        return twin is not None and (twin.name, twin.args) == (call.name, call.args)


class Ledger:
    """The calls seen so far in a trace, its history included."""

    def __init__(self) -> None:
        self._by_identity: dict[tuple[str, str], list[Call]] = {}
        self._by_id: dict[tuple[str, str | None], Call] = {}
        self._waiting = Waiting()

    def add(self, call: Call) -> None:
        self._by_identity.setdefault(identity(call.name, call.args), []).append(call)
        self._by_id[call.name, call.id] = call
        if call.result is None:
            self._waiting.add(call)

    def is_echo(self, call: Call) -> bool:
        """Tell whether a call that a model just made was logged already, by a second layer of instrumentation."""
        known = self._by_id.get((call.name, call.id)) if call.id else None
        return known is not None and known.result is None and known.args == call.args

    def recap(self, parts: list[Part]) -> list[Part]:
        """Take the results from messages that retell the run. Return those parts without the calls that are known."""
        parts = paired(parts)
        keys = {part: identity(part.name, part.args) for part in parts if isinstance(part, Call)}
        total, seen = Counter(keys.values()), Counter[tuple[str, str]]()
        fresh: list[Part] = []
        for part in parts:
            if isinstance(part, Result):
                self._waiting.answer(part)
            elif isinstance(part, Call):
                # A retelling may leave out the start of the run, so repeats of one call are lined up from the end.
                same = self._by_identity.get(key := keys[part], [])
                index = max(0, len(same) - total[key]) + seen[key]
                seen[key] += 1
                known = same[index] if index < len(same) else None
                if not same and part.id and (namesake := self._by_id.get((part.name, part.id))):
                    known = namesake
                if known is None:
                    fresh.append(part)
                elif known.result is None:
                    known.result = part.result
            else:
                fresh.append(part)
        return fresh


def finished(call: Call, *, name_agent: bool) -> ToolCall:
    """Return a call with its result decoded, or with its error when it plainly failed."""
    value = error = None
    if call.result:
        value, flagged = _unwrapped(unpacked(call.result.value))
        if call.result.failed or flagged or _is_error(value):
            value, error = None, as_text(value) if value else "the call failed"
    return ToolCall(name=call.name, args=call.args, result=value, error=error, agent=call.agent if name_agent else None)


def _unwrapped(value: Any) -> tuple[Any, bool]:
    """Return a result without the content blocks of MCP and the model APIs, and whether they mark it as an error."""
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        failed = True in (value.get("isError"), value.get("is_error")) or value.get("status") == "error"
        inner, _ = _unwrapped(value["content"])
        holds_more = any(item and key not in _ENVELOPE_KEYS for key, item in value.items())
        return (value if holds_more or inner is value["content"] else inner), failed
    blocks = value if isinstance(value, list) else [value]
    if not blocks or not all(_is_block(block, lone=block is value) for block in blocks):
        return value, False
    held = [first(block, ("text", "json", "value")) for block in blocks]
    inner = unpacked(held[0]) if len(held) == 1 else "\n".join(map(as_text, held))
    return inner, kind_of(blocks[0]).startswith("error")


def _is_block(block: Any, *, lone: bool) -> bool:
    if not isinstance(block, dict) or not block or not block.keys() <= _BLOCK_KEYS:
        return False
    if "type" in block:
        return kind_of(block) in ("text", "json", "inputtext", "textblock", "textcontent", "errortext", "errorjson")
    return not lone and block.keys() <= {"text", "json"}


def _is_error(value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value.get("error")) or value.get("status") == "error"
    return isinstance(value, str) and bool(_ERROR_TEXT.match(value))
