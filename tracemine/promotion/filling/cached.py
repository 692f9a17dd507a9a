"""What the trace cache knows of a lookup: the identical calls that still hold, and the writes that changed it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tracemine.cases.case import Case
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.promotion.needs import ids_in
from tracemine.store import cache, ranking
from tracemine.store.database import Database
from tracemine.text import decoded
from tracemine.traces.arguments import leaves, names_an_id
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import with_earlier_turns

_MOST_TRACES = 500


class Made(NamedTuple):
    call: ToolCall
    trace: Trace


class Timeline:
    """The cached calls that bear on one lookup, in order, and the case's moment among them."""

    def __init__(self, db: Database, case: Case, name: str, args: dict[str, Any]) -> None:
        self._name, self._args = name, args
        self._source = source = cache.get_trace(db, case.source.trace_id) if case.source else None
        phrases = [f'"{value}"' for _, value in leaves(args) if '"' not in str(value)]
        numbers = cache.search(db, " ".join([f'"{name}"', *phrases]))[-_MOST_TRACES:]
        for _, value in ids_in(args):
            numbers += cache.search(db, f'"{value}"')[-_MOST_TRACES:]
        if source:
            numbers += cache.of_the_same_user(db, source)[-_MOST_TRACES:]
        traces = sorted((trace for _, trace, _ in ranking.read_traces(db, set(numbers))), key=lambda t: t.started_at)
        self._made = [Made(call, trace) for trace in traces for call in calls_in(trace.messages[trace.inherited :])]
        self._now = len(self._made)
        if source and case.source:
            whole = with_earlier_turns(source, cache.get_session(db, source))
            start = whole.turn_starts[: case.source.turn or 1][-1:] or [0]
            end = sum(made.trace.started_at < source.started_at for made in self._made)
            end += len(calls_in(source.messages[source.inherited :]))
            self._now = max(0, end - len(calls_in(whole.messages[start[0] :])))
        elif case.now:
            self._now = sum(made.trace.started_at.timestamp() < case.now.timestamp() for made in self._made)

    def answers(self) -> Iterator[Made]:
        """Yield the identical calls that no write parts from the case's moment, nearest first."""
        for at in sorted(range(len(self._made)), key=lambda at: abs(at - self._now)):
            call, _ = made = self._made[at]
            between = self._made[min(at, self._now) : max(at, self._now)]
            if self._is_identical(call) and not self._first_change(between, call.result):
                yield made

    def changed_since(self, result: Any = None) -> str | None:
        """Return a write, made after the case's moment, that today's result would show."""
        return self._first_change(self._made[self._now :], result)

    def is_ours(self, trace: Trace) -> bool:
        source = self._source
        if not source or (source.user_id and trace.user_id):
            return bool(source and source.user_id == trace.user_id)
        return trace.id == source.id or bool(source.session_id and source.session_id == trace.session_id)

    def may_be_ours(self, trace: Trace) -> bool:
        return self.is_ours(trace) or not (self._source and self._source.user_id and trace.user_id)

    def is_the_same_for_all(self, found: Made) -> bool:
        """Tell whether two users got this result. Where traces name no user, the arguments alone must decide it."""
        alike = (made for made in self._made if self._is_identical(made.call) and made.call.result == found.call.result)
        users = {made.trace.user_id for made in alike} - {None}
        return len(users) > 1 or (not users and any(leaves(self._args)))

    def _is_identical(self, call: ToolCall) -> bool:
        is_answered = call.name == self._name and not call.error and call.result is not None
        return is_answered and _asked(call.args) == _asked(self._args)

    def _first_change(self, between: Sequence[Made], result: Any) -> str | None:
        asked = {value for _, value in ids_in(self._args)}
        described = {str(value) for key, value in leaves(result) if names_an_id(key)}
        for call, trace in between:
            if is_write(call.name) and not call.error:
                ids = [value for _, value in ids_in(call.args)]
                is_about_the_user = self.is_ours(trace) and not (ids and any(leaves(self._args)))
                if is_about_the_user or asked.intersection(ids) or described.intersection(ids[:1]):
                    return call.name
        return None


def _asked(args: Any) -> Any:
    args = decoded(args) or {}
    if not isinstance(args, dict):
        return args
    return {key: value for key, value in args.items() if value is not None}
