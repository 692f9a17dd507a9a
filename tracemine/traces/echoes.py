"""The traces that an agent made while answering trials. One that ignores `traceparent` marks them in no way.

A real user may ask a trial's question at the same moment. A doubtful trace is kept, since a trial that is pulled costs
a glance and a user's trace that is left out is lost.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from tracemine.models.trace import Observation, Trace
from tracemine.traces.arguments import are_alike, holds
from tracemine.traces.selection import Asked

_SLACK = 2
"""Seconds around a trial, for the network and for clocks that nearly agree."""
_MOST_SKEW, _MARKED_SKEW = 60, 900
"""How far the agent's clock may be off, for a trace without a trial's id and for one with it."""
_NO_CHANCE = 3
"""So many users do not ask the trials' questions, and get their replies, in step with them."""
_TRIAL_ID = re.compile(r"(?<![0-9a-f])[0-9a-f]{10}-.+-\d+$")
_THE_REPLY, _NO_REPLY, _ANOTHER_REPLY = range(3)
_SOME_SESSION = "\0"


class _Match(NamedTuple):
    """A trace that began near a trial, with its question."""

    is_unmarked: bool
    """It does not bear a trial's id as its user or session."""
    stranger: str
    """A user or a session that the trial is not known to have sent."""
    gives: int
    offset: float
    """The seconds from the trial's start to its own."""
    trace_id: str
    trial: int
    request: str
    times: int
    """How many of the trial's turns say that."""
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
        self._places = Counter[tuple[int, str, str]]()
        self._skew = 0
        self._questions: dict[tuple[str, int], set[str]] = defaultdict(set)

    def among(self, trees: Sequence[Sequence[Observation]]) -> set[str]:
        """Return the ids of those that trials made. A trial accounts for one trace a turn under each name."""
        near = [match for tree in trees for match in self._matches(tree)]
        # A few seconds of busy traffic cannot show how often users ask these questions.
        times = [tree[0].started_at.timestamp() for tree in trees] or [0]
        is_telling = max(times) - min(times) > _MOST_SKEW or 2 * len({match.trace_id for match in near}) > len(trees)
        are_all_trials = is_telling and self._line_up([match for match in near if match.gives == _THE_REPLY])
        matches = [match for match in near if not match.is_unmarked or self._is_during(match, self._skew)]
        matches.sort(key=lambda match: (*match[:3], abs(match.offset - self._skew), match))
        for match in matches:
            self._questions[match.stranger, match.gives].add(self._trials[match.trial].question)
        found = set()
        for match in matches:
            if match.trace_id not in found and self._is_made(match, are_all_trials):
                found.add(match.trace_id)
                self._answered.setdefault(match.trial, match)
                self._places[match.trial, match.request, match.name] += 1
        return found

    def _is_during(self, match: _Match, skew: int) -> bool:
        return -_SLACK <= match.offset - skew <= self._trials[match.trial].seconds + _SLACK

    def _line_up(self, replies: list[_Match]) -> bool:
        """Find the agent's clock from traces that keep step with a run of trials. Tell whether every one does."""
        traces = len({match.trace_id for match in replies})
        if traces < _NO_CHANCE:
            return False
        paired = {}
        for skew in range(-_MOST_SKEW, _MOST_SKEW + 1):
            during = [match for match in replies if self._is_during(match, skew)]
            turns = {(match.trial, match.request): match.times for match in during}
            trials = {trial for trial, _ in turns}
            if trials and 2 * len(trials) > max(trials) - min(trials) + 1:
                paired[skew] = min(len({match.trace_id for match in during}), sum(turns.values()))
        # Users ask a popular question at other moments too, and so outnumber those who are in step by chance.
        if (most := max(paired.values(), default=0)) < max(_NO_CHANCE, 0.75 * traces):
            return False
        if paired.get(self._skew) != most:
            self._skew = median_low(skew for skew, count in paired.items() if count == most)
        return most == traces

    def _is_made(self, match: _Match, are_all_trials: bool) -> bool:
        if not match.is_unmarked:
            return True
        if own := self._answered.get(match.trial):
            is_free = self._places[match.trial, match.request, match.name] < match.times
            is_a_stage = is_free or (match.is_a_call and match.gives != _THE_REPLY)
            return is_a_stage and own.is_unmarked and own.stranger == match.stranger
        # What happens to two trials with different questions is how this agent traces them, and no coincidence.
        is_a_habit = len(self._questions[match.stranger, match.gives]) > 1 and match.gives != _ANOTHER_REPLY
        return is_a_habit or (match.gives == _THE_REPLY and (are_all_trials or not match.stranger))

    def _matches(self, tree: Sequence[Observation]) -> Iterator[_Match]:
        began = min(row.started_at for row in tree).timestamp()
        ids = {text for row in tree for text in (row.user_id, row.session_id) if text}
        is_unmarked = not any(_TRIAL_ID.search(text[-200:]) for text in ids)
        reach = _MOST_SKEW if is_unmarked else _MARKED_SKEW
        first = bisect_left(self._starts, began - self._longest - reach)
        if not (near := range(first, bisect_right(self._starts, began + reach))):
            return
        trace = self._extract(tree)
        request, answer = (trace.request or "").strip(), (trace.answer or "").strip()
        user, session = (text and not holds(self._sent, text) for text in (trace.user_id, trace.session_id))
        stranger = str(trace.user_id) if user else _SOME_SESSION if session and not trace.user_id else ""
        is_a_call = all(row.type == "GENERATION" for row in tree)
        for index in near if request else ():
            trial, offset = self._trials[index], began - self._starts[index]
            if request in trial.question and (times := _times(request, trial.question)):
                # A pushed reply is redacted, and an endpoint may dress up what the trace holds.
                is_same = (answer in trial.answer or are_alike(answer, trial.answer)) if answer else not trial.answer
                gives = _THE_REPLY if is_same else _ANOTHER_REPLY if answer else _NO_REPLY
                name = trace.name or ""
                yield _Match(is_unmarked, stranger, gives, offset, trace.id, index, request, times, name, is_a_call)


def _times(request: str, turns: str) -> int:
    """Count the turns that are the request. Each gets its own mark on either side, so that neighbours both count."""
    return f"\n\n{turns.strip()}\n\n".replace("\n\n", "\0\0").count("\0{}\0".format(request.replace("\n\n", "\0\0")))
