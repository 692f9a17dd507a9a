"""Reading what an agent sent. Only `output` and each call's `name` are required; other keys may be anything."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from tracemine.agents.connection import CallError, parse_json, quoted
from tracemine.models.conversation import Reply, Testimony, ToolCall
from tracemine.text import as_text, decoded, excerpt
from tracemine.traces.values import tells_of_an_error

# Keys and values are compared as `_bare` leaves them, so toolCalls and tool_calls are one.
_CALL_LISTS = re.compile(r"(tool|function)s?(calls?|called|uses?|used|invocations)|(used|called|invoked)tools")
_CALL_TYPES = re.compile(r"(server|mcp)?(tool|function)(call|use)")
_MAY_LIST_CALLS = re.compile(r"(intermediate)?steps|actions?|tools?|calls|trajectory|toolresults")
_ERRORS = re.compile(r"err|errors?|error(message|msg|type|code)|exception|traceback|(is|has)error|failed")
_STATUSES = re.compile(r"(http)?status(code)?|(finish|stop)reason|type")
_OF_AN_ERROR = re.compile(rf"{_ERRORS.pattern}|{_STATUSES.pattern}|code|message|details?|ok|success|requestid")
_BAD_STATUS = re.compile(r"error|errored|fail|failed|failure|timeout|timedout|[45]\d\d")
_ARGS = ("args", "arguments", "input", "tool_input", "parameters")
_NAME = re.compile(r"[\w.:/-]+")


class Received(NamedTuple):
    reply: Reply
    testimony: Testimony
    fault: str | None
    """Why it is no answer, as in a CallError. The calls that it owns up to still count."""


def read_reply(data: bytes, seconds: float) -> Received:
    sent = parse_json(data)
    if not isinstance(sent, dict):
        raise CallError(_wrong_shape(data))
    optional, others = {}, {}
    for key, value in sent.items():
        if value is not None and key in _OPTIONAL:
            optional[key] = _OPTIONAL[key](value)
        elif value is not None and key not in ("output", "tool_calls", "traced_tools"):
            others[_bare(key)] = value
    if "handoffs" in others:
        optional.setdefault("handoffs", _OPTIONAL["handoffs"](others["handoffs"]))
    calls, is_listed, hints = _calls(sent.get("tool_calls"), others)
    # An answer may be a model's raw response, or only a plan.
    hints += tuple(_calls_within(sent.get("output")))
    traced = tuple(map(as_text, _items(sent.get("traced_tools") or [])))
    return Received(
        Reply(output=_text(sent.get("output")), tool_calls=tuple(calls), seconds=seconds, **optional),
        Testimony(calls=is_listed, handoffs="handoffs" in optional, hints=hints, traced_tools=traced),
        _complaint(others) or (None if "output" in sent else _wrong_shape(data)),
    )


def read_call(sent: Any) -> ToolCall:
    """Return a call that is written our way, as a model's API or a framework writes it, or as a bare name."""
    call = sent if isinstance(sent, dict) else {"name": sent}
    if isinstance(call.get("function"), dict):
        call = {**call, **call["function"]}
    if not (isinstance(name := _first(call, "name", "toolName", "tool_name", "tool"), str) and name):
        raise CallError(f'sent a tool call with no "name": {excerpt(sent)}')
    return ToolCall(
        name=name,
        args=decoded(_first(call, *_ARGS)),
        result=call.get("result"),
        error=_text(call.get("error") or _failure(name, call)),
        agent=_text(call.get("agent")),
    )


def is_hollow(output: str) -> bool:
    """Tell whether an answer is only the shell of one, such as `{}` or `{"answer": null}`."""
    value = decoded(output)
    if isinstance(value, dict):
        return all(item in (None, "") for item in value.values())
    return value == [] or output.strip() in ("null", "None", "undefined")


def is_error_report(output: str) -> bool:
    """Tell whether an answer holds nothing but an error, as `{"error": "overloaded", "code": 529}` does."""
    if not isinstance(value := decoded(output), dict):
        return False
    said = {_bare(key): item for key, item in value.items() if item not in (None, "")}
    return bool(_complaint(said)) and any(map(_ERRORS.fullmatch, said)) and all(map(_OF_AN_ERROR.fullmatch, said))


def taken_together(replies: Sequence[Reply]) -> Reply:
    """Return several turns as one reply: all that was said, called and spent."""
    if len(replies) == 1:
        return replies[0]
    costs = [reply.cost for reply in replies if reply.cost is not None]
    usage: dict[str, Any] = {}
    for key, used in (item for reply in replies for item in (reply.usage or {}).items()):
        if isinstance(used, int):
            usage[key] = usage.get(key, 0) + used
    described = next((reply for reply in reversed(replies) if reply.model), replies[0])
    return described.model_copy(
        update={
            "output": "\n\n".join(reply.output for reply in replies if reply.output) or None,
            "tool_calls": tuple(call for reply in replies for call in reply.tool_calls),
            "handoffs": tuple(agent for reply in replies for agent in reply.handoffs),
            "usage": usage or None,
            "cost": sum(costs) if costs else None,
            "seconds": sum(reply.seconds or 0 for reply in replies),
        }
    )


def _wrong_shape(data: bytes) -> str:
    return f'must reply like {{"output": "...", "tool_calls": [...]}}, but sent {quoted(data)}'


def _complaint(others: dict[str, Any]) -> str | None:
    """Return the failure that a reply reports beside its `output`, as servers that catch an exception do."""
    for key, value in others.items():
        if _ERRORS.fullmatch(key) and value and _bare(as_text(value)[:9]) not in ("none", "null", "false"):
            return f"reported an error: {key if value is True else excerpt(value, 300)}"
    for key, value in others.items():
        is_bad = _STATUSES.fullmatch(key) and _BAD_STATUS.fullmatch(_bare(as_text(value)[:20]))
        if is_bad or (key in ("ok", "success") and value is False):
            return f"reported an error: {key} is {as_text(value)}"
    return None


def _failure(name: str, call: dict[str, Any]) -> Any:
    """Return how a call with no `error` failed. A lookup that finds nothing has worked; a refused write has not."""
    result = decoded(call.get("result"))
    marks = (call, result) if isinstance(result, dict) else (call,)
    is_marked = any(mark.get(key) is True for mark in marks for key in ("is_error", "isError"))
    if is_marked or call.get("status") in ("error", "failed") or (tells_of_an_error(result) and _is_write(name)):
        return result or "the call failed"
    return None


def _is_write(name: str) -> bool:
    from tracemine.traces.phrases import is_write

    return is_write(name)


def _calls(ours: Any, others: dict[str, Any]) -> tuple[list[ToolCall], bool, tuple[Any, ...]]:
    """Return the calls that a reply reports, whether it does report them, and the parts that may name more."""
    calls = [read_call(call) for call in _items(ours)]
    is_listed = isinstance(decoded(ours), list)
    unclear: list[Any] = []
    # A list that the agent filled for us is what it means to say. Its other keys can only cast doubt on that.
    is_curated = bool(calls)
    for key, value in others.items():
        value = _this_turn(decoded(value))
        is_listed |= bool(_CALL_LISTS.fullmatch(key)) and value == []
        found = []
        for item in _calls_within({key: value}):
            try:
                found.append(read_call(item))
            except CallError:
                unclear.append(item)
        if not found and _MAY_LIST_CALLS.fullmatch(key):
            unclear += [item for item in _items(value) if not (isinstance(item, dict) and "description" in item)]
        unclear += filter(None, map(_result_of, _items(value)))
        # Each key may tell of the same calls again.
        known = {call.name for call in calls}
        further = [call for call in found if call.name not in known]
        unclear += [call.name for call in further if is_curated]
        calls += [] if is_curated else further
    if not calls and any(isinstance(item, int) for item in unclear):
        # A count, or `true`, says that there were calls but not which.
        return [], False, ()
    unclear += [call.name for call in calls if not _NAME.fullmatch(call.name)]
    return calls, is_listed or bool(calls), tuple(unclear)


def _result_of(item: Any) -> Any:
    """Return the tool whose result this is, if it is a chat message or a part in Vercel's AI SDK that says so."""
    kind = _first(item, "role", "type") if isinstance(item, dict) else None
    if kind in ("tool", "function") and "content" in item:
        return item.get("name")
    return kind.removeprefix("tool-") if isinstance(kind, str) and kind.startswith("tool-") else None


def _this_turn(value: Any) -> Any:
    """Return what follows the user's last message, since a conversation also holds the calls of earlier turns."""
    if isinstance(value, list):
        for at, item in reversed(list(enumerate(value))):
            is_users = isinstance(item, dict) and _first(item, "role", "type") in ("user", "human")
            if is_users and not re.search(r'"(tool_result|function_?[Rr]esponse)"', as_text(item)):
                return value[at + 1 :]
    return value


def _calls_within(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in _this_turn(value):
            yield from _calls_within(item)
    elif isinstance(value, dict):
        kind = _first(value, "type", "part_kind")
        is_typed = isinstance(kind, str) and _CALL_TYPES.fullmatch(_bare(kind))
        if is_typed or ("tool" in value and not value.keys().isdisjoint(_ARGS)):
            yield value
        else:
            for key, item in value.items():
                yield from _items(item) if _CALL_LISTS.fullmatch(_bare(key)) else _calls_within(item)


@lru_cache(maxsize=1024)
def _bare(word: str) -> str:
    return re.sub(r"[\W_]", "", word).lower()


def _first(sent: dict[str, Any], *keys: str) -> Any:
    for key in keys:
        if key in sent:
            return sent[key]
    return None


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _items(value: Any) -> list[Any]:
    value = decoded(value)
    return value if isinstance(value, list) else [value] if value else []


def _receiver(handoff: Any) -> str:
    if isinstance(handoff, dict):
        handoff = next(filter(None, map(handoff.get, ("to", "to_agent", "target", "agent", "name"))), handoff)
    return as_text(handoff)


def _dollars(value: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if isfinite(dollars := float(value)) and dollars >= 0:
            return dollars
    return None


_OPTIONAL: dict[str, Any] = {
    "handoffs": lambda handoffs: [_receiver(handoff) for handoff in _items(handoffs)],
    "model": as_text,
    "prompt_version": as_text,
    "tool_definitions": decoded,
    "usage": lambda usage: usage if isinstance(usage, dict) else None,
    "cost": _dollars,
}
