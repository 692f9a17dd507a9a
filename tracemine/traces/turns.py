"""The turns of a conversation: gathering them from a session, and cutting at one."""

from collections.abc import Sequence
from typing import NamedTuple

from tracemine.errors import InputError
from tracemine.models.conversation import Message, Reply, calls_in, final_answer
from tracemine.models.trace import Trace
from tracemine.text import count


class Cut(NamedTuple):
    turn: int
    """Counted from 1."""
    given: tuple[Message, ...]
    """The history, and last the user's turn."""
    reply: Reply
    later: tuple[Message, ...]


def all_cuts(trace: Trace) -> list[Cut]:
    """Return a cut for each user turn, in order."""
    messages, starts = trace.messages, trace.turn_starts
    if not starts:
        raise InputError(
            "No user message was found in this trace, so a case would have no input. "
            "See what was read with `tracemine show`, and point `[pull] request` in tracemine.toml at the message."
        )
    cuts = []
    for turn, (start, end) in enumerate(zip(starts, [*starts[1:], len(messages)], strict=True), 1):
        said = messages[start + 1 : end]
        reply = Reply(output=final_answer(said), tool_calls=tuple(calls_in(said)))
        cuts.append(Cut(turn, messages[: start + 1], reply, messages[end:]))
    # A trace does not say in which turn these happened, so they go to the turn that it ends on.
    last = candidates(trace, cuts)[0]
    totals = {"handoffs": trace.handoffs, "cost": trace.cost, "seconds": trace.seconds}
    cuts[last.turn - 1] = last._replace(reply=last.reply.model_copy(update=totals))
    return cuts


def candidates(trace: Trace, cuts: list[Cut], turn: int | None = None) -> list[Cut]:
    """Return the turns that could become the case, latest first: the one asked for, or those this trace answered."""
    if turn is not None:
        if not 1 <= turn <= len(cuts):
            raise InputError(f"The conversation has {count(len(cuts), 'user turn')}. Give --turn 1 to {len(cuts)}.")
        return [cuts[turn - 1]]
    # A last turn with no reply is usually a goodbye, unless the agent crashed on it.
    answered = [cut for cut in cuts if cut.reply.as_messages() or (cut is cuts[-1] and trace.errors)]
    own = [cut for cut in answered if len(trace.messages) - len(cut.later) > trace.inherited]
    return (own or answered or cuts[-1:])[::-1]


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
