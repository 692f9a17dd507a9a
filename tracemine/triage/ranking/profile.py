"""The little of a trace that is needed to compare it with others, so that a batch of large traces fits in memory."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse, pairwise
from typing import Any, NamedTuple

from tracemine.models.conversation import Message, ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.text import excerpt
from tracemine.traces import phrases
from tracemine.traces.arguments import is_generated, is_prose
from tracemine.traces.phrases import is_write, words
from tracemine.triage.ranking.intent import intent
from tracemine.triage.ranking.measures import Measures, measure
from tracemine.triage.ranking.signals import READ, SHORT, Signal, call_signals, word_signals

_IDENTIFIER = re.compile(r"(?<![\w-])(?!\d{4}-\d\d-\d\d)(?=[a-z_-]{0,40}\d)[\w-]{5,60}")

Arguments = tuple[tuple[str, str], ...]


class Profile(NamedTuple):
    name: str | None
    headline: str
    """The start of the first request that this trace answered."""
    signals: list[Signal]
    asked: set[str]
    """The user's words."""
    opening: set[str]
    """The words of a long conversation's first message. For a short one, `asked`."""
    said: set[str]
    """The words of the agent's last messages."""
    subjects: set[str]
    """The ids that the first calls were given, and those that the user gave: who and what it is about."""
    tools: frozenset[str]
    """Every tool called in the conversation."""
    last_tool: str | None
    writes: frozenset[tuple[str, Arguments]]
    """Each change that the trace made: the tool, and its arguments."""
    deed: str | None
    """The words in which the agent said that it changed something."""
    claims_success: bool
    asks_back: bool
    """The answer is a question, so the work may be done in a later trace."""
    session: str | None
    earlier_turns: int
    """The user turns that earlier traces answered."""
    turns: int
    messages: int
    intent: str
    measures: Measures
    sequence: set[str]
    """The tools that it called, and each pair of them that came in a row."""
    ending: str
    """Who had the last word, or the call that it ends on and how its result begins."""
    length: float
    """The logarithm of how much the agent said and did."""
    seconds: float | None
    cost: float | None


def keywords(bag: Iterable[str]) -> dict[str, str]:
    """Return the words that may name a topic, each under its first letters, so that "charged" meets "charges"."""
    return {stem: word for word in sorted(bag) if (stem := _stem(word))}


def profile(trace: Trace, scored: Iterable[Signal] = ()) -> Profile:
    own = trace.messages[trace.inherited :]
    turns = [m.content[:READ] for m in trace.messages if m.role == "user" and m.content]
    own_turns = [m.content or "" for m in own if m.role == "user"]
    asked = " ".join(turns)[-2 * READ :]
    bag = words(asked)
    wanted = _stems(bag)
    request = stems(own_turns[0][:READ]) if own_turns and own_turns[0] != asked else wanted
    replies = [m.content[:READ] for m in own if m.role == "assistant" and m.content]
    said = " ".join(replies[-2:]).lower()
    last_words = words(replies[-1]) if replies else set()
    calls = calls_in(trace.messages)
    made = calls_in(own) if trace.inherited else calls
    names = [call.name for call in made]
    success = phrases.SUCCESS.search(said)
    deed = success and phrases.DEED.search(said)
    measures = measure(trace, made, " ".join(replies), asked, request, _stems(last_words))
    return Profile(
        name=trace.name,
        headline=_headline(trace),
        signals=[*call_signals(trace, made, len(own_turns)), *word_signals(trace, made), *scored],
        asked=bag,
        opening=words(turns[0]) if len(turns) > SHORT else bag,
        said=words(said[-1000:]) if len(replies) > 1 or len(said) > 1000 else last_words,
        subjects=_subjects(asked, calls),
        tools=frozenset([call.name for call in calls]),
        last_tool=calls[-1].name if calls else None,
        writes=frozenset([(c.name, _arguments(c.args)) for c in made if is_write(c.name) and not c.error]),
        deed=deed.group() if deed else None,
        claims_success=bool(success),
        asks_back=said.rstrip().endswith("?") and not success,
        session=trace.session_id,
        earlier_turns=len(trace.turn_starts) - len(own_turns) if trace.inherited else 0,
        turns=len(own_turns),
        messages=len(own),
        intent=intent(wanted, names),
        measures=measures,
        sequence={*names, *map(" ".join, pairwise(["", *names, ""]))},
        ending=_ending(own[-1]) if own else "",
        length=(measures.steps + measures.wordiness) / 2,
        seconds=trace.seconds,
        cost=trace.cost or ((trace.input_tokens or 0) + (trace.output_tokens or 0)) / 1e6 or None,
    )


def stems(text: str) -> tuple[str, ...]:
    return _stems(words(text[-2 * READ :]))


def asked(messages: Iterable[Message]) -> str:
    return " ".join(message.content for message in messages if message.role == "user" and message.content)


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str | None:
    return word[:5] if word.isalpha() and word not in phrases.FILLER and (len(word) > 2 or not word.isascii()) else None


def _stems(bag: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, set(map(_stem, bag))))


def _ending(last: Message) -> str:
    return f"{last.tool_calls[-1].name} {str(last.tool_calls[-1].result)[:6]}" if last.tool_calls else last.role


def _subjects(asked: str, calls: Sequence[ToolCall]) -> set[str]:
    typed, given = _identifiers(asked.lower()), [str(call.args)[:READ].lower() for call in calls]
    if not (first := _identifiers(" ".join(given[:3]))):
        return typed
    # Where the tools take ids, a word that none of them was given, such as "100mbps", only looks like one.
    return first.union(value for value in typed if any(value in args for args in given))


def _identifiers(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(" ".join(filterfalse(str.isalpha, text.split()))))


def _headline(trace: Trace) -> str:
    starts = trace.turn_starts
    turns = [at for at in starts if at >= trace.inherited][:1] or starts[-1:]
    request = excerpt(trace.messages[turns[0]].content or "", 160) if turns else ""
    # "Yes, go ahead" says little without the turn that opened the conversation.
    if turns and len(request) < 40 and (opening := starts[0]) < turns[0]:
        return f"{excerpt(trace.messages[opening].content or '', 120)} › {request}"
    return request


def _arguments(args: Any, depth: int = 6) -> Arguments:
    """Return arguments without what two right runs may differ in: order, free text and generated keys."""
    named = args if isinstance(args, dict) else {"input": args}
    return tuple(sorted((key, _essence(value, depth)) for key, value in named.items() if not is_generated(key)))


def _essence(value: Any, depth: int) -> str:
    if isinstance(value, dict) and depth:
        return f"{{{' '.join(map('='.join, _arguments(value, depth - 1)))}}}"
    if isinstance(value, list) and depth:
        return f"[{' '.join(sorted(_essence(item, depth - 1) for item in value))}]"
    text = str(value).lower().removesuffix(".0")
    return "" if is_prose(text) else text
