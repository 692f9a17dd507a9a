"""The signs of failure in one trace's steps and tool calls, and in what the agent made of their results."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import Any

from tracemine.models.conversation import Message, ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.text import decoded, excerpt
from tracemine.traces import phrases
from tracemine.traces.arguments import is_generated, leaves
from tracemine.traces.names import holds
from tracemine.traces.phrases import is_write
from tracemine.traces.ranking.signals import READ, SHORT, STRONG, Signal

_VARIABLE = re.compile(r"\S*[\d@_]\S*|'[^']*'|\"[^\"]*\"(?!:)")
_PARTICULARS = re.compile(r"((?:[^\s…]+ ){2,}?[^\s…]+?)[:,]?(?: (?:for|with|at|on|in|to|of|from))? ….*", re.DOTALL)
"""Three or more fixed words, and then a variable part with whatever follows it."""
_FRUITLESS = 5
"""So many empty results from one tool are a search that went nowhere."""


def call_signals(trace: Trace) -> list[Signal]:
    own, calls = trace.messages[trace.inherited :], trace.tool_calls
    turns = sum(message.role == "user" for message in own)
    return [
        *_failed_steps(trace),
        *_failed_calls(own, calls, turns),
        *_repeats(trace, calls),
        *_empty_results(trace, calls, turns),
    ]


def call_key(name: str, args: Any) -> str:
    """Return text that is equal for two calls of one tool with the same arguments."""
    return f"{name} {json.dumps(args, sort_keys=True, default=str)}"


def _failed_steps(trace: Trace) -> Iterator[Signal]:
    for error in trace.errors[:1]:
        yield Signal(
            "error", 1.5 if trace.answer else 2.5, f"a step failed: {excerpt(error, 70)}", f"Error: {_gist(error)}"
        )


def _failed_calls(messages: Sequence[Message], calls: Sequence[ToolCall], turns: int) -> Iterator[Signal]:
    failed = [call for call in calls if call.error]
    if not failed:
        return
    # A failure that the agent got past, by calling the tool again, is routine.
    lasting = [call for call in {call.name: call for call in calls}.values() if call.error]
    call = max(lasting or failed, key=lambda call: is_write(call.name))
    reason = f"{call.name} failed: {excerpt(call.error, 70)}"
    if len(failed) > 1:
        reason += f" ({len(failed)} failed calls in all)"
    weight = 0.25 if not lasting else 1.5 if turns <= SHORT else 0.5
    known = [[other.args, other.result] for other in calls if other is call or not other.error]
    yield Signal("tool_error", weight, reason, f"{call.name} fails: {_gist(call.error or '', known)}")
    said, cause = _words_after(call, messages) if lasting else "", f"Claims success after {call.name} fails"
    if (claim := phrases.SUCCESS.search(said)) and not phrases.ADMISSION.search(said):
        yield Signal("false_success", 2, f'the agent said "{claim.group()}" after {call.name} failed', cause)
    elif turns <= SHORT and is_write(call.name) and phrases.hides_bad_news(said):
        yield Signal("false_success", STRONG, f"the agent did not say that {call.name} failed", cause)


def _words_after(failed: ToolCall, messages: Sequence[Message]) -> str:
    """Return the agent's next words in lower case, unless another write came between."""
    is_past = False
    for message in messages:
        if is_past and message.role == "assistant" and message.content:
            return message.content[:READ].lower()
        for call in message.tool_calls:
            if is_past and is_write(call.name):
                return ""
            is_past = is_past or call is failed
    return ""


def _gist(error: str, known: Any = ()) -> str:
    """Return an error without what differs from one instance to the next: ids, amounts and the `known` values."""
    error = error[:200].removeprefix("Error: ")
    values = {value for _, value in leaves(known) if isinstance(value, str) and len(value) > 2 and holds(error, value)}
    # A status such as "shipped" tells one error from another, whereas a name does not.
    for value in sorted((value for value in values if not value.islower()), key=len, reverse=True):
        error = error.replace(value, "…")
    return shorten(_PARTICULARS.sub(r"\1", _VARIABLE.sub("…", error)), 60, placeholder=" …")


def _repeats(trace: Trace, calls: Sequence[ToolCall]) -> Iterator[Signal]:
    if len({call.name for call in calls}) == len(calls):
        return
    keyed = [(call_key(call.name, _chosen(call, trace)), call) for call in calls if call.args is not None]
    names = {key: call.name for key, call in keyed}
    for key, times in Counter(key for key, call in keyed if is_write(call.name) and not call.error).most_common(1):
        if times > 1:
            reason = f"{names[key]} succeeded {times} times with the same arguments"
            yield Signal("repeated_write", 2.5, reason, f"Repeats {names[key]}")
            return
    for key, times in Counter(key for key, _ in keyed).most_common(1):
        if times > 1:
            reason = f"{names[key]} was called {times} times with the same arguments"
            yield Signal("loop", 2 if times > 2 else 0.25, reason, f"Loops on {names[key]}")


def _chosen(call: ToolCall, trace: Trace) -> Any:
    """Return a call's arguments without those made up for it. A request_id that it was told names its subject."""
    if not isinstance(call.args, dict) or not any(map(is_generated, call.args)):
        return call.args
    results = [other.result for other in calls_in(trace.messages) if other.name != call.name]
    told = str([results, [message.content for message in trace.messages if message.role == "user"]])
    return {key: value for key, value in call.args.items() if not is_generated(key) or str(value) in told} or call.args


def _empty_results(trace: Trace, calls: Sequence[ToolCall], turns: int) -> Iterator[Signal]:
    if not (empty := [call.name for call in calls if _is_empty(call.result) and not is_write(call.name)]):
        return
    for name, times in Counter(empty).most_common(1):
        answer = (trace.answer or "")[:READ]
        if times >= _FRUITLESS:
            yield Signal(
                "loop", 2 if turns <= SHORT else 0.25, f"{name} found nothing {times} times", f"Loops on {name}"
            )
        elif len(empty) == len(calls) and phrases.hides_bad_news(answer) and not phrases.NONE.search(answer.lower()):
            reason = f"{name} found nothing, and the answer does not say so"
            yield Signal("ungrounded", STRONG, reason, f"Answers although {name} finds nothing")


def _is_empty(result: Any) -> bool:
    """Tell whether a result is an empty list, bare or in a wrapper such as {"hits": [], "total": 0}."""
    result = decoded(result[:200] if isinstance(result, str) else result)
    return result == [] or (isinstance(result, dict) and [] in result.values() and not any(result.values()))
