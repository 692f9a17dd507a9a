"""Serving a case's recorded tool results to one trial, and keeping the record of what it asked for."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

from tracemine import limits
from tracemine.cases.case import Recording
from tracemine.checks.matching import is_subset
from tracemine.models.conversation import ToolCall

NOT_RECORDED = "the case has no recorded result for this call"
"""The error on a call that matched no recording."""


def serves(recording: Recording, name: str, args: Any) -> bool:
    return recording.name == name and (not recording.args or is_subset(recording.args, args))


class Playback:
    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings
        self._spent: set[int] = set()
        self._calls: list[ToolCall] = []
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
        return any(at not in self._spent and serves(one, name, args) for at, one in enumerate(self._recordings))

    def serve(self, name: str, args: Any, agent: str | None = None) -> ToolCall:
        """Answer a call with the first match that was not served yet, or else the last match."""
        matches = [index for index, recording in enumerate(self._recordings) if serves(recording, name, args)]
        with self._lock:
            if matches:
                chosen = next((index for index in matches if index not in self._spent), matches[-1])
                self._spent.add(chosen)
                result, error = self._recordings[chosen].result, self._recordings[chosen].error
            else:
                result, error = None, NOT_RECORDED
            call = ToolCall(name=name, args=args, result=result, error=error, agent=agent)
            self._calls.append(call)
        return call

    def note(self, call: ToolCall) -> None:
        """Record a call that failed before it could be served."""
        with self._lock:
            self._calls.append(call)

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
        return calls


def reconcile(served: Sequence[ToolCall], reported: Sequence[ToolCall]) -> tuple[list[ToolCall], list[ToolCall]]:
    """Return the served calls, each with the agent that reports making it, and the reported ones never served."""
    calls, unserved = list(served), []
    unclaimed = list(range(len(calls)))
    for report in reported:
        alike = [index for index in unclaimed if calls[index].name == report.name]
        if not alike:
            unserved.append(report)
            continue
        index = next((index for index in alike if calls[index].args == report.args), alike[0])
        unclaimed.remove(index)
        if report.agent:
            calls[index] = calls[index].model_copy(update={"agent": report.agent})
    return calls, unserved
