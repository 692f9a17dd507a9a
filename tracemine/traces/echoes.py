"""The traces that an agent made while answering trials. One that ignores `traceparent` marks them in no way.

A real user may ask a trial's question at the same moment. A doubtful trace is kept, since a trial that is pulled costs
a glance and a user's trace that is left out is lost.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tracemine.models.trace import Observation, Trace
from tracemine.traces.arguments import are_alike, holds
from tracemine.traces.selection import Asked

_SLACK = 2
"""Seconds around a trial, for clocks that differ."""
_TRIAL_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{10}-.+-\d+$")
_THE_REPLY, _NO_REPLY, _ANOTHER_REPLY = range(3)
_SOME_SESSION = "\0"


class _Match(NamedTuple):
    """A trace that began during a trial, with its question. The surest sorts first."""

    is_unmarked: bool
    """It does not bear a trial's id as its user or session."""
    stranger: str
    """A user or a session that the trial is not known to have sent."""
    gives: int
    distance: float
    """The seconds between its start and the trial's."""
    trace_id: str
    trial: int
    request: str
    name: str
    is_a_call: bool
    """With no span around them, each of an agent's model calls is a trace."""


class Echoes:
    def __init__(self, trials: Iterable[Asked], sent: str, extract: Callable[[Sequence[Observation]], Trace]) -> None:
        """`sent` is text that holds what every trial tells the agent, such as a fixed user."""
        self._trials, self._sent, self._extract = sorted(trials), sent, extract
        self._starts = [trial.start.timestamp() for trial in self._trials]
        self._longest = max((trial.seconds for trial in self._trials), default=0)
        self._answered: dict[int, _Match] = {}
        self._places: set[tuple[int, str, str]] = set()
        self._questions: dict[tuple[str, int], set[str]] = defaultdict(set)

    def among(self, trees: Iterable[Sequence[Observation]]) -> set[str]:
        """Return the ids of those that trials made. A trial accounts for one trace a turn under each name."""
        matches = sorted(match for tree in trees for match in self._matches(tree))
        for match in matches:
            self._questions[match.stranger, match.gives].add(self._trials[match.trial].question)
        found = set()
        for match in matches:
            if match.trace_id not in found and self._is_made(match):
                found.add(match.trace_id)
                self._answered.setdefault(match.trial, match)
                self._places.add((match.trial, match.request, match.name))
        return found

    def _is_made(self, match: _Match) -> bool:
        if not match.is_unmarked:
            return True
        if own := self._answered.get(match.trial):
            is_free = (match.trial, match.request, match.name) not in self._places
            is_a_stage = is_free or (match.is_a_call and match.gives != _THE_REPLY)
            return is_a_stage and own.is_unmarked and own.stranger == match.stranger
        # What happens to two trials with different questions is how this agent traces them, and no coincidence.
        is_a_habit = len(self._questions[match.stranger, match.gives]) > 1 and match.gives != _ANOTHER_REPLY
        return is_a_habit or (match.gives == _THE_REPLY and not match.stranger)

    def _matches(self, tree: Sequence[Observation]) -> Iterator[_Match]:
        began = min(row.started_at for row in tree).timestamp()
        first = bisect_left(self._starts, began - self._longest - _SLACK)
        if not (near := range(first, bisect_right(self._starts, began + _SLACK))):
            return
        trace = self._extract(tree)
        request, answer = (trace.request or "").strip(), (trace.answer or "").strip()
        is_unmarked = not any(_TRIAL_ID.search(text[-200:]) for text in (trace.user_id, trace.session_id) if text)
        user, session = (text and not holds(self._sent, text) for text in (trace.user_id, trace.session_id))
        stranger = str(trace.user_id) if user else _SOME_SESSION if session and not trace.user_id else ""
        is_a_call = all(row.type == "GENERATION" for row in tree)
        for index in near if request else ():
            trial, offset = self._trials[index], began - self._starts[index]
            if f"\n\n{request}\n\n" in f"\n\n{trial.question.strip()}\n\n" and offset <= trial.seconds + _SLACK:
                # A pushed reply is redacted, and an endpoint may dress up what the trace holds.
                is_same = (answer in trial.answer or are_alike(answer, trial.answer)) if answer else not trial.answer
                gives = _THE_REPLY if is_same else _ANOTHER_REPLY if answer else _NO_REPLY
                name = trace.name or ""
                yield _Match(is_unmarked, stranger, gives, abs(offset), trace.id, index, request, name, is_a_call)
