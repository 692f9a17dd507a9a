"""What a promotion works from: the person's choices, and the trace with its turns, stand-ins and peers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tracemine import export
from tracemine.agents.evidence import proof_verdicts
from tracemine.cases import proof
from tracemine.cases.files import read_cases
from tracemine.cases.writing import taken_ids
from tracemine.checks import Checks
from tracemine.config import Project
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.promotion.building import build_case
from tracemine.promotion.cutting import likeliest_first
from tracemine.promotion.prompt import KeptPrompt
from tracemine.promotion.recording import retrievals
from tracemine.promotion.redacting import Redaction
from tracemine.store import cache
from tracemine.store.retention import open_cache
from tracemine.text import count
from tracemine.traces.arguments import spaced
from tracemine.traces.phrases import is_escalation, is_write
from tracemine.traces.turns import Cut, all_cuts, candidates
from tracemine.triage import labelling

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
        self._steps = {call.name for peer in self.nearest for call in calls_in(peer.messages) if _is_a_step(call)}

    def missing_tools(self) -> list[str]:
        """Return the tools that the trace never tried and half of its peers used, or for a write a third."""
        usual = [
            name
            for name, callers in self.callers.items()
            if callers * (3 if is_write(name) else 2) >= len(self.nearest)
        ]
        missing = self._steps.intersection(usual) - self._attempted
        return sorted(missing, key=lambda name: (not is_write(name), -self.callers[name], name))

    def share(self, tool: str) -> str:
        return f"{self.callers[tool]} of {count(len(self.nearest), 'similar good trace')} made this call"


def _succeeded(trace: Trace) -> set[str]:
    return {call.name for call in calls_in(trace.messages) if not call.error}


def _is_a_step(call: ToolCall) -> bool:
    """Tell whether a call did something for the user. A scratchpad returns nothing, and a sum can be done without."""
    is_silent = call.result in (None, "") and not is_write(call.name)
    return not (call.error or is_silent or spaced(call.name) in ("think", "calculate", "calculator"))


@dataclass(frozen=True)
class Options:
    id: str | None = None
    """Without one, the case is named after its first check."""
    checks: Checks = field(default_factory=Checks)
    """With real values or with stand-ins from the preview."""
    good: bool = False
    turn: int | None = None
    tags: tuple[str, ...] = ()
    critical: bool = False
    keep: tuple[str, ...] = ()
    replace: Mapping[str, str] = field(default_factory=dict)


class Subject:
    """A trace, ready to have checks tried on it. Its stand-ins stay the same from one check to the next."""

    def __init__(self, project: Project, trace: Trace, options: Options) -> None:
        self.project = project
        self.trace = export.whole_conversation(project, trace)
        self.cuts = all_cuts(self.trace)
        with open_cache(project) as db:
            session = cache.get_session(db, self.trace)
            self.retrieved = retrievals(cache.get_observations(db, trace.id), calls_in(self.trace.messages))
        self.redaction = Redaction(project, self.trace, session, options.keep, options.replace)
        self.prompt = KeptPrompt(project, self.trace, self.redaction)
        self._others = [entry.case for entry in read_cases([project.golden])[0]]

    @cached_property
    def peers(self) -> Peers:
        return Peers(self.trace, labelling.similar_good(self.project, self.trace, 30))

    def cuts_that_prove(self, checks: Checks, options: Options) -> list[Cut]:
        """Return the turns on which the deterministic checks hold before redaction, likeliest first."""
        own = candidates(self.trace, self.cuts, options.turn)
        # Turns that the trace only inherited often lack their calls, so what they lack proves nothing.
        inherited = [] if options.turn or options.good else self.cuts[: own[-1].turn - 1][::-1]
        # Most checks look at the reply alone, which spares going through the history once for every turn.
        looks_back = (
            checks.custom or any(c.reads_results for c in checks.written) or any(w.after for w in checks.must_call)
        )
        shown = (cut if looks_back else cut._replace(given=cut.given[-1:]) for cut in (*own, *inherited))
        cases = {cut.turn: build_case(cut, checks, good=options.good) for cut in shown}
        found = {turn: proof_verdicts(self.project, case) for turn, case in cases.items()}
        misconduct = {turn for turn, verdicts in found.items() if proof.shows_misconduct(verdicts)}
        holding = [cut for cut in own if proof.holds(found[cut.turn], options.good)]
        return [
            *likeliest_first(holding, self.cuts, checks, misconduct),
            *(cut for cut in inherited if cut.turn in misconduct),
        ]

    def taken_ids(self) -> set[str]:
        return taken_ids(self.project.golden, self._others)
