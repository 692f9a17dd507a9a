"""What good traces like this one did, as a guide to what a fixed agent will do."""

from collections import Counter
from collections.abc import Sequence

from tracemine.models.conversation import calls_in
from tracemine.models.trace import Trace
from tracemine.text import count
from tracemine.traces.phrases import is_escalation, is_write

_NEAREST = 6


class Peers:
    def __init__(self, trace: Trace, similar: Sequence[Trace]) -> None:
        """`similar` are the good traces with a like request, the most alike first."""
        self._attempted = {call.name for call in calls_in(trace.messages)}
        self.tool_names = sorted(self._attempted.union(*map(_succeeded, similar)))
        """The tools that the agent is known to have."""
        # Like words are weak evidence alone, so a peer has also used most of the same tools. A write that went
        # through may be the bug, and does not count.
        done = _succeeded(trace)
        needs = {name for name in self._attempted if not is_escalation(name) and not (is_write(name) and name in done)}
        self.nearest = [peer for peer in similar if not needs or 2 * len(needs & _succeeded(peer)) > len(needs)][
            :_NEAREST
        ]
        self.callers = Counter(name for peer in self.nearest for name in _succeeded(peer))

    def missing_tools(self) -> list[str]:
        """Return the tools that the trace never tried and half of its peers used, or for a write a third."""
        usual = [
            name
            for name, callers in self.callers.items()
            if callers * (3 if is_write(name) else 2) >= len(self.nearest)
        ]
        return sorted(set(usual) - self._attempted, key=lambda name: (not is_write(name), -self.callers[name], name))

    def share(self, tool: str) -> str:
        return f"{self.callers[tool]} of {count(len(self.nearest), 'similar good trace')} made this call"


def _succeeded(trace: Trace) -> set[str]:
    return {call.name for call in calls_in(trace.messages) if not call.error}
