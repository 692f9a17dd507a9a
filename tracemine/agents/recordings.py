"""Serving a case's recorded tool results to one trial, and keeping the record of what it asked for."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from threading import Lock
from typing import Any

from tracemine import limits
from tracemine.cases.case import Recording
from tracemine.checks.matching import is_subset, name_matches
from tracemine.models.conversation import ToolCall
from tracemine.text import as_text
from tracemine.traces.arguments import (
    MOMENT,
    closeness,
    free_text,
    looks_like_an_id,
    names_a_page,
    names_a_page_size,
    stems,
    words_in,
)

NOT_RECORDED = "the case has no recorded result for this call"
"""The error on a call that matched no recording."""
_PLACE_OR_DAY = re.compile(
    r"(?i)\b(?:in|at|near|from|(?<!how )to) (\w+)|\b((?:mon|tues|wednes|thurs|fri|satur|sun|to|yester)day|tomorrow)\b"
)


def serves(recording: Recording, name: str, args: Any) -> bool:
    """Tell whether a call has the recording's name and arguments, whatever its free text."""
    return recording.name == name and (not recording.args or is_subset(recording.args, args))


def matching(recordings: Sequence[Recording], name: str, args: Any, now: datetime | None = None) -> list[int]:
    """Return the places of the recordings that answer a call equally well."""
    found = [at for at, one in enumerate(recordings) if serves(one, name, args)]
    if not found and isinstance(args, dict):
        found = [at for at, one in enumerate(recordings) if one.name == name and _nearly_serves(one, args, now)]
    if isinstance(args, dict):
        # A recording that names no page is the first.
        later = {key for key, value in args.items() if names_a_page(key) and not _is_first_page(key, value)}
        found = [at for at in found if later <= (recordings[at].args or {}).keys()]
    if not any(recordings[at].about for at in found) or not (asked := free_text(args)):
        return found
    fits = {at: fit for at in found if (fit := _fit(recordings[at], asked)) is not None}
    best = max(fits.values(), default=None)
    return [at for at in fits if fits[at] == best]


def _nearly_serves(recording: Recording, args: dict[str, Any], now: datetime | None) -> bool:
    """Tell whether a call differs only in how many results it wants, in naming the first page, or by the clock."""
    return all(
        is_subset(value, args.get(key))
        or (names_a_page_size(key) and isinstance(value, int))
        or (names_a_page(key) and _is_first_page(key, value) and _is_first_page(key, args.get(key)))
        or (now is not None and key in recording.from_clock and _is_same_day(value, args.get(key), now))
        for key, value in (recording.args or {}).items()
    )


def _is_first_page(key: str, value: Any) -> bool:
    return value in (None, "", 0, "0") or (value in (1, "1") and "page" in key.lower())


def _is_same_day(recorded: Any, asked: Any, now: datetime) -> bool:
    """Tell whether two times are on one day, by the case's calendar or with the real one moved back to it."""
    then, given = MOMENT.fullmatch(str(recorded)), MOMENT.fullmatch(str(asked))
    if then and given:
        with suppress(ValueError):
            days = date.fromisoformat(given[1]) - date.fromisoformat(then[1])
            todays = (now, datetime.now(UTC), datetime.now(UTC).astimezone())
            return any(days == today.date() - now.date() for today in todays)
    return False


def _fit(recording: Recording, asked: str) -> tuple[float, float] | None:
    """Return how well a recording answers a query, or None if it is about something else."""
    if not recording.about:
        return 0, 0
    known = f"{recording.about} {as_text(recording.result)}"
    new, lost = _particulars(asked, recording.about), _particulars(recording.about, asked)
    if (new and lost) or any(map(looks_like_an_id, _particulars(asked, known))):
        return None
    if _swaps_the_subject(asked, recording.about, known):
        return None
    fit = closeness(asked, recording.about), closeness(asked, known)
    return fit if any(fit) or asked == recording.about else None


def _swaps_the_subject(asked: str, about: str, known: str) -> bool:
    """Tell whether a query is the recorded one with something else in place of its name, place or day."""
    new, lost = stems(asked) - stems(known), stems(about) - stems(asked)
    if not new or len(lost) != 1:
        return False
    marked = [*_particulars(about, ""), *map("".join, _PLACE_OR_DAY.findall(about[:2000]))]
    if len(new) == 1:
        # Where nothing else differs, a capital on either side is enough, even at the start.
        marked += [word for word in words_in(f"{asked[:2000]} {about[:2000]}") if word[0].isupper()]
    return not stems(" ".join(marked)).isdisjoint(lost | new)


def _particulars(text: str, other: str) -> set[str]:
    """Return the numbers, ids and names in a text that the other lacks."""
    words, theirs = words_in(text[:2000]), set(words_in(other.casefold()))
    # A capital marks a name, but not where it opens a sentence or a title has one on every word.
    capitals = [word for word in words if word[0].isupper() and len(word) > 1]
    is_all_capitals = len(capitals) == len(words)
    names = (capitals if len(words) <= 2 else []) if is_all_capitals else [w for w in capitals if w != words[0]]
    return {word for word in (*names, *filter(re.compile(r"[\d@]").search, words)) if word.casefold() not in theirs}


class Playback:
    def __init__(self, recordings: Sequence[Recording], now: datetime | None = None, run: Sequence[str] = ()) -> None:
        """`run` has the patterns of the tools that the agent runs itself."""
        self._recordings, self._now, self._run = recordings, now, run
        self._spent: set[int] = set()
        self._calls: list[ToolCall] = []
        self._finished: set[int] = set()
        self._lock = Lock()
        self.heard = False
        """The agent has used the trial's URL in this turn, if only to acknowledge it."""
        self.dropped: str | None = None
        """Why a call is missing from the record, if one is."""
        self.is_over = False
        self.is_closed = False
        """Its calls are refused, though they still spend their recordings."""

    def expects(self, name: str, args: Any) -> bool:
        """Tell whether a recording of this call has yet to be served."""
        return not self._spent.issuperset(matching(self._recordings, name, args, self._now))

    def runs(self, name: str) -> bool:
        """Tell whether the user has said that this tool is harmless, and really runs."""
        return any(name_matches(pattern, name) for pattern in self._run)

    def serve(self, name: str, args: Any, agent: str | None = None) -> ToolCall:
        """Answer a call with the first match that was not served yet, or else the last match."""
        matches = matching(self._recordings, name, args, self._now)
        with self._lock:
            if matches:
                chosen = next((index for index in matches if index not in self._spent), matches[-1])
                self._spent.add(chosen)
                result, error = self._recordings[chosen].result, self._recordings[chosen].error
            else:
                result, error = None, None if self.runs(name) else NOT_RECORDED
            call = ToolCall(name=name, args=args, result=result, error=error, agent=agent)
            self._calls.append(call)
        return call

    def note(self, call: ToolCall) -> None:
        """Record a call that failed before it could be served."""
        with self._lock:
            self._calls.append(call)

    def finish(self, call: ToolCall) -> None:
        """Record what a tool that really ran came to. An agent that is used as a tool has not asked first."""
        with self._lock:
            waiting = (at for at in range(len(self._calls)) if at not in self._finished)
            alike = (at for at in waiting if (self._calls[at].name, self._calls[at].args) == (call.name, call.args))
            at = next(alike, len(self._calls))
            self._calls[at : at + 1] = [call]
            self._finished.add(at)

    @property
    def has_calls(self) -> bool:
        return bool(self._calls)

    @property
    def is_full(self) -> bool:
        return len(self._calls) >= limits.REPLAYED_CALLS

    def take_calls(self) -> list[ToolCall]:
        """Return the calls that were made since this was last asked."""
        with self._lock:
            calls, self._calls = self._calls, []
            self._finished.clear()
        return calls


def reconcile(
    served: Sequence[ToolCall], reported: Sequence[ToolCall], runs: Callable[[str], bool]
) -> tuple[list[ToolCall], list[ToolCall]]:
    """Return the calls that were served or may run, each with its agent, and the reported ones that are neither."""
    calls = list(served)
    unserved: list[ToolCall] = []
    unclaimed = list(range(len(calls)))
    for report in reported:
        alike = [index for index in unclaimed if calls[index].name == report.name]
        if not alike:
            (calls if runs(report.name) else unserved).append(report)
            continue
        index = next((index for index in alike if calls[index].args == report.args), alike[0])
        unclaimed.remove(index)
        if calls[index].result is None and not calls[index].error and runs(report.name):
            calls[index] = calls[index].model_copy(update={"result": report.result, "error": report.error})
        if report.agent:
            calls[index] = calls[index].model_copy(update={"agent": report.agent})
    return calls, unserved
