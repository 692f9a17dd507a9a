"""Traces that share a session are the turns of one conversation."""

from collections.abc import Sequence

from tracemine.models.conversation import Message, calls_in
from tracemine.models.trace import Trace


def with_earlier_turns(trace: Trace, earlier: Sequence[Trace]) -> Trace:
    """Return the trace with the turns of its session's earlier traces as its history, unless its own is fuller."""
    before = [other for other in earlier if other.id != trace.id and other.started_at <= trace.started_at]
    conversation: tuple[Message, ...] = ()
    for other in sorted(before, key=lambda other: other.started_at):
        if other.request is not None:
            conversation = (*_history(other, conversation), *other.messages[other.inherited :])
    history = _history(trace, conversation)
    if history == trace.messages[: trace.inherited]:
        return trace
    return trace.model_copy(
        update={
            "messages": (*history, *trace.messages[trace.inherited :]),
            "inherited": len(history),
            "found_in": trace.found_in | {"history": "earlier traces of the session"},
        }
    )


def _history(trace: Trace, conversation: tuple[Message, ...]) -> tuple[Message, ...]:
    own = trace.messages[: trace.inherited]
    turns = [index for index, message in enumerate(conversation) if message.role == "user"]
    # A request that went unanswered and is here again was retried, or is one turn traced a model call at a time.
    if turns and trace.messages[trace.inherited :][:1] == (conversation[turns[-1]],):
        last = conversation[-1]
        if last.role == "user" or last.tool_calls:
            conversation = conversation[: turns[-1]]
    return max(own, conversation, key=_fullness)


def _fullness(messages: tuple[Message, ...]) -> tuple[int, int]:
    return sum(message.role == "user" for message in messages), len(calls_in(messages))
