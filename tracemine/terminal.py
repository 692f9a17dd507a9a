"""The terminal, and a conversation on it. Whatever passes through here is shown as text, never as markup."""

import json
from collections.abc import Sequence
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from tracemine.models.conversation import Message, ToolCall
from tracemine.models.trace import Score, Trace
from tracemine.text import as_text, count, excerpt, printable

_ROLE_STYLES = {"user": "bold cyan", "assistant": "bold green"}
_FOLDED_TEXT = 4000
_FOLDED_VALUE = 100


def displayable(untrusted: str, style: str = "") -> Text:
    """Return text that is safe in a table, a panel or a widget."""
    return Text(printable(untrusted), style=style)


def console(*, stderr: bool = False) -> Console:
    """Return a console on which even a bare string is not markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def conversation(messages: Sequence[Message], *, folded: bool = True, inherited: int = 0) -> Group:
    """Return the messages with their user turns numbered. The first `inherited` are marked as history."""
    blocks: list[RenderableType] = [Text("── earlier turns ──", "dim")] if inherited else []
    turn, speaker = 0, None
    for index, message in enumerate(messages):
        if inherited and index == inherited:
            blocks += [Text(), Text("── this trace ──", "dim")]
            speaker = None
        turn += message.role == "user"
        if message.role == "user" or speaker != "assistant":
            heading = Text(message.role.capitalize(), _ROLE_STYLES[message.role])
            heading.append(f"  turn {turn}" if message.role == "user" else "", "not bold dim")
            blocks += [Text(), heading] if speaker else [heading]
        speaker = message.role
        body = [displayable(_shortened(message.content) if folded else message.content)] if message.content else []
        body += [tool_call(call, folded=folded) for call in message.tool_calls]
        blocks += [_indented(text) for text in body]
    return Group(*blocks)


def tool_call(call: ToolCall, *, folded: bool = True) -> Text:
    """Return a call and its outcome: an excerpt of each value when folded, and all of it when open."""
    text = displayable("✗ " if call.error else "▸ " if folded else "▾ ", "red" if call.error else "")
    if call.agent:
        text.append(displayable(f"{call.agent}: ", "dim"))
    text.append(displayable(call.name, "bold" if call.error else "bold magenta"))
    if call.args:
        text.append(displayable(f" {_value(call.args, folded)}"))
    if call.error or call.result is not None:
        text.append(displayable(f"\n  → {_value(call.error or call.result, folded)}", "" if call.error else "dim"))
    return text


def trace_page(trace: Trace, scores: Sequence[Score], *, folded: bool = True) -> Group:
    """Return all of a trace: what it is, its conversation, what went wrong, and where each part was found."""
    blocks: list[RenderableType] = [displayable(f"{trace.name or 'Trace'}  {trace.id}", "bold"), *facts(trace), Text()]
    if trace.system:
        system = excerpt(trace.system, _FOLDED_VALUE) if folded else trace.system
        blocks += [Text("System", "bold"), _indented(displayable(system, "dim")), Text()]
    blocks += [conversation(trace.messages, folded=folded, inherited=trace.inherited), Text()]
    blocks += remarks(trace, scores, folded=folded)
    blocks += [displayable(f"{part:10}  from {place}", "dim") for part, place in trace.found_in.items()]
    return Group(*blocks)


def remarks(trace: Trace, scores: Sequence[Score], *, folded: bool = True) -> list[Text]:
    """Return a line for each thing that is missing from the trace, each error and each score."""
    lines = [displayable(warning, "yellow") for warning in _warnings(trace)]
    lines += [displayable(f"Error in {_value(error, folded)}", "red") for error in trace.errors]
    for score in scores:
        value = f"{score.value:g}" if isinstance(score.value, float) else _value(score.value, folded)
        comment = f"  {_value(score.comment, folded)}" if score.comment else ""
        lines.append(displayable(f"Score {score.name}: {value}{comment}"))
    return lines


def facts(trace: Trace) -> list[Text]:
    """Return a line of the trace's figures and a line of its labels."""
    tokens = (trace.input_tokens or 0) + (trace.output_tokens or 0)
    figures = [
        f"{trace.started_at:%Y-%m-%d %H:%M:%S} UTC",
        trace.model,
        trace.seconds is not None and f"{trace.seconds:.1f} s",
        tokens and count(tokens, "token"),
        trace.cost and f"${trace.cost:.4f}",
        count(len(trace.tool_calls), "tool call"),
    ]
    labels = {
        "environment": trace.environment,
        "release": trace.release,
        "user": trace.user_id,
        "session": trace.session_id,
        "tags": ", ".join(trace.tags),
        "handed to": ", ".join(trace.handoffs),
    }
    lines = [
        [str(figure) for figure in figures if figure],
        [f"{name} {value}" for name, value in labels.items() if value],
    ]
    return [displayable(" · ".join(line), "dim") for line in lines if line]


def spread(value: Any) -> str:
    """Return a string as it is, and any other value as JSON over several lines."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2, default=str)


def _warnings(trace: Trace) -> list[str]:
    warnings = {
        "No request was found. If there is one, set `request` under [pull]: see docs/traces.md.": not trace.request,
        "The trace ends without an answer.": trace.answer is None and not trace.paused,
        "The run paused to wait for a person.": trace.paused,
        "The model stopped at its token limit.": trace.cut_off,
        "The trace was still running, or some of its observations are missing.": not trace.complete,
    }
    return [warning for warning, applies in warnings.items() if applies] + trace.doubts


def _value(value: Any, folded: bool) -> str:
    if folded:
        return excerpt(value, _FOLDED_VALUE)
    text = as_text(value)
    if len(text) > _FOLDED_VALUE:
        text = spread(value)
    return text.replace("\n", "\n    ")


def _shortened(text: str) -> str:
    hidden = len(text) - _FOLDED_TEXT
    return f"{text[:_FOLDED_TEXT]}… and {count(hidden, 'more character')}" if hidden > 0 else text


def _indented(text: Text) -> Padding:
    return Padding(text, (0, 0, 0, 2), expand=False)
