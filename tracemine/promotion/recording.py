"""Turning a trace's tool calls into recordings that a fixed agent can still replay."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracemine.agents.recordings import serves
from tracemine.cases.case import Recording
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.text import decoded
from tracemine.traces.arguments import UUID, is_generated, is_prose, leaves, names_an_id, names_prose
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import Cut

_MINTED = re.compile(rf"{UUID.pattern}|.*T\d\d:\d\d:\d\d\.\d*[1-9].*", re.IGNORECASE)
"""A random id, or a time with a fraction of a second."""


def recordings(cut: Cut) -> list[Recording]:
    """Return the turn's own calls in order, then the lookups from other turns that a fixed agent may make here."""
    own, earlier, later = cut.reply.tool_calls, calls_in(cut.given), calls_in(cut.later)
    heard = _tokens([[message.content for message in cut.given], [call.result for call in earlier]])
    recorded = []
    for call in own:
        recorded.append(_record(call, heard))
        heard |= _tokens(call.result)
    recorded = _without_repeats(recorded)
    heard |= _tokens([[message.content for message in cut.later], [call.result for call in later]])
    for call in (*_unchanged(earlier[::-1], ()), *_unchanged(later, own)):
        if not any(serves(recording, call.name, decoded(call.args)) for recording in recorded):
            recorded.append(_record(call, heard))
    return recorded


def _record(call: ToolCall, heard: set[str]) -> Recording:
    args = decoded(call.args)
    # An id that the agent was never told and that failed is the bug itself, so only that id should get the error.
    match = stable(args, None if call.error else heard) if isinstance(args, dict) else None
    return Recording(name=call.name, args=match or None, result=None if call.error else call.result, error=call.error)


def _without_repeats(recorded: Sequence[Recording]) -> list[Recording]:
    """Keep one recording of a tool whose every call was the same, since the last match is served again."""
    kept: list[Recording] = []
    for recording in recorded:
        if recording not in kept or any(other != recording for other in recorded if other.name == recording.name):
            kept.append(recording)
    return kept


def stable(args: dict[str, Any], heard: set[str] | None = None) -> dict[str, Any]:
    """Return the arguments that another run of the agent would repeat exactly.

    Left out are free text, generated values, and ids that are not among the words `heard` in the conversation, such
    as the signed-in user's, since the agent under test has no way to learn their stand-ins.
    """
    kept: dict[str, Any] = {}
    for key, value in args.items():
        if isinstance(value, dict):
            if inner := stable(value, heard):
                kept[key] = inner
        elif isinstance(value, list):
            if not any(_varies(key, item, heard) for item in value):
                kept[key] = [stable(item, heard) if isinstance(item, dict) else item for item in value]
        elif value is not None and not _varies(key, value, heard):
            kept[key] = value
    return kept


def _varies(key: str, value: Any, heard: set[str] | None) -> bool:
    if isinstance(value, dict | list):
        return False
    was_heard = heard is not None and _tokens(value) <= heard
    if is_generated(key) and not was_heard:
        return True
    if isinstance(value, str) and (names_prose(key) or is_prose(value)):
        return True
    return heard is not None and not was_heard and bool(names_an_id(key) or _MINTED.fullmatch(str(value)[:64]))


def _tokens(document: Any) -> set[str]:
    return {token for key, value in leaves(document) for token in re.findall("[a-z0-9]+", f"{key} {value}".lower())}


def _unchanged(calls: Sequence[ToolCall], between: Sequence[ToolCall]) -> Iterator[ToolCall]:
    """Yield the successful lookups, nearest first, that no write between them and the turn could have changed."""
    touched = {value for call in between if is_write(call.name) for _, value in leaves(call.args)}
    for call in calls:
        values = {value for _, value in leaves(call.args)}
        if call.error:
            continue
        if is_write(call.name):
            touched |= values
        elif call.result is not None and not (values & touched or (touched and not values)):
            yield call
