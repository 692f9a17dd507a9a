"""Turning a trace's tool calls into recordings that a fixed agent can still replay."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tracemine.agents.recordings import matching
from tracemine.cases.case import Recording
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Observation
from tracemine.privacy.hits import distinct
from tracemine.text import as_text, decoded
from tracemine.traces.arguments import (
    MOMENT,
    UUID,
    free_text,
    is_generated,
    is_prose,
    leaves,
    names_a_page_size,
    names_a_query,
    names_an_id,
    names_prose,
    spaced,
    texts_in,
    words_in,
)
from tracemine.traces.phrases import is_escalation, is_write
from tracemine.traces.turns import Cut

_MINTED = re.compile(rf"{UUID.pattern}|.*T\d\d:\d\d:(?:\d\d\.\d*[1-9]|(?!00|59)\d\d).*", re.IGNORECASE)
"""A random id, or a time that only a clock would give."""
_CREATES = re.compile(r"\b(?:create|add|schedule|open|post|send|submit)\b")
_WORDED = re.compile(r"\b(?:title|label|agenda|content|details|caption)$")
_TOKEN = re.compile(r"[a-z0-9]+|[^\W\x00-\x7f]")
_MOST_ACTIONS = 20


def recordings(cut: Cut, retrieved: Sequence[ToolCall] = ()) -> list[Recording]:
    """Return the turn's own calls in order, then the lookups from other turns that a fixed agent may make here."""
    own, earlier, later = cut.reply.tool_calls, calls_in(cut.given), calls_in(cut.later)
    heard = tokens([[message.content for message in cut.given], [call.result for call in earlier]])
    spoken = " ".join(message.content or "" for message in (*cut.given, *cut.later) if message.role == "user")
    days = {int(day) for day in re.findall(r"(?<![\d:.$])\d\d?(?![\d:])", spoken)}
    pairs = []
    for call in own:
        pairs.append((call, record(call, heard, days)))
        heard |= tokens(call.result)
    heard |= tokens([[message.content for message in cut.later], [call.result for call in later]])
    asked = {_question(recording) for _, recording in pairs}
    for call in (*retrieved, *_unchanged(earlier[::-1], ()), *_unchanged(later, own)):
        if (question := _question(recording := record(call, heard, days))) not in asked:
            asked.add(question)
            pairs.append((call, recording))
    return _without_repeats(_told_apart(pairs, set(map(_form, words_in(spoken)))))


def later_actions(cut: Cut, recorded: Sequence[Recording]) -> list[Recording]:
    """Return the writes and failures of later turns, which an agent may reach when the conversation goes on."""
    heard = tokens(
        [[message.content, [call.result for call in message.tool_calls]] for message in (*cut.given, *cut.later)]
    )
    by_tool = defaultdict(list)
    for recording in recorded:
        by_tool[recording.name].append(recording)
    actions = [call for call in calls_in(cut.later) if call.error or is_write(call.name)][:_MOST_ACTIONS]
    unserved = (call for call in actions if not matching(by_tool[call.name], call.name, decoded(call.args)))
    return _without_repeats([record(call, heard) for call in unserved])


def retrievals(rows: Sequence[Observation], called: Sequence[ToolCall]) -> list[ToolCall]:
    """Return the searches that the application made by itself, outside any tool."""
    if all(row.type != "RETRIEVER" for row in rows):
        return []
    from tracemine.traces.extraction.tree import in_order

    tools = {call.name for call in called}
    return [
        ToolCall(name=s.name, args=s.input if isinstance(s.input, dict) else {"query": s.input}, result=s.output)
        for s in in_order(rows)
        if s.type == "RETRIEVER" and s.name not in tools and s.output is not None
        if not (s.tool or (s.parent and s.parent.aside))
    ]


def record(call: ToolCall, heard: set[str], days: set[int] | None = None) -> Recording:
    """Return a call's recording. `days` are the numbers that the user spoke, any of which may be a day of the month."""
    args = decoded(call.args)
    # An id that the agent was never told and that failed is the bug itself, so only that id should get the error.
    match = stable(args, None if call.error else heard) if isinstance(args, dict) else {}
    if is_write(call.name) and _CREATES.search(spaced(call.name)):
        # A title picks out a thing that exists, but that of a new thing is the agent's own wording.
        match = {key: value for key, value in match.items() if not _WORDED.search(spaced(key))}
    dates = {key: day[1] for key, value in match.items() if (day := MOMENT.fullmatch(str(value)))}
    is_a_search = not (is_write(call.name) or is_escalation(call.name))
    return Recording(
        name=call.name,
        args=match or None,
        about=(free_text(args) or None) if is_a_search else None,
        from_clock=tuple(
            k for k, day in dates.items() if days is not None and day not in heard and int(day[-2:]) not in days
        ),
        result=None if call.error else call.result,
        error=call.error,
    )


def _question(recording: Recording) -> tuple[str, str, str | None]:
    return recording.name, as_text(dict(sorted((recording.args or {}).items()))), recording.about


def _told_apart(pairs: Sequence[tuple[ToolCall, Recording]], forms: set[str]) -> list[Recording]:
    """Put back the ids, filters and pages without which one lookup would be served the result of another.

    `forms` are those of the user's words: an id of the same form may be the one that a right agent looks up.
    """
    subjects = defaultdict(set)
    filters: defaultdict[str, set[str]] = defaultdict(set)
    for call, recording in pairs:
        subjects[_question(recording)].add(as_text(_own_ids(call)))
        narrowing = {} if is_write(call.name) else recording.args or {}
        filters[call.name].update(k for k, v in narrowing.items() if not (type(v) is bool or names_a_page_size(k)))
    told_apart = []
    for call, recording in pairs:
        has_rivals = len(subjects[_question(recording)]) > 1
        ids = {k: v for k, v in _own_ids(call).items() if has_rivals or (len(str(v)) > 3 and _form(str(v)) in forms)}
        args = (recording.args or {}) | ids
        if isinstance(sent := decoded(call.args) or {}, dict):
            args |= dict.fromkeys(sorted(key for key in filters[call.name] if sent.get(key) is None))
        told_apart.append(recording.model_copy(update={"args": args or None}))
    return told_apart


def _form(word: str) -> str:
    return "@" if "@" in word else re.sub(r"\d", "0", word.casefold())


def _own_ids(call: ToolCall) -> dict[str, Any]:
    args = decoded(call.args)
    is_lookup = isinstance(args, dict) and not is_write(call.name)
    return (
        {key: value for key, value in args.items() if names_an_id(key) and not is_generated(key)} if is_lookup else {}
    )


def _without_repeats(recorded: Sequence[Recording]) -> list[Recording]:
    """Keep one recording of a call that always got the same answer, since the last match is served again."""
    questions, answers = [*map(_question, recorded)], defaultdict(set)
    asked = Counter(questions)
    for question, recording in zip(questions, recorded, strict=True):
        if asked[question] > 1:
            answers[question].add((as_text(recording.result), recording.error))
    kept: dict[object, Recording] = {}
    for at, (question, recording) in enumerate(zip(questions, recorded, strict=True)):
        kept.setdefault(at if len(answers[question]) > 1 else question, recording)
    return list(kept.values())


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
    was_heard = heard is not None and tokens(value) <= heard
    if is_generated(key) and not was_heard:
        return True
    if isinstance(value, str) and (names_prose(key) or names_a_query(key) or is_prose(value)):
        return True
    return heard is not None and not was_heard and bool(names_an_id(key) or _MINTED.fullmatch(str(value)[:64]))


def tokens(document: Any) -> set[str]:
    """Return the runs of letters and digits in a JSON value, and each date whole."""
    text = " ".join(texts_in(document)).lower()
    return distinct(_TOKEN, text).union(re.findall(r"[0-9]\d{3}-\d\d-\d\d", text))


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
