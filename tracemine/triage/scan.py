"""Scanning the cache for other instances of the failure that a case captures."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tracemine.cases.case import Case
from tracemine.cases.files import golden_cases, load_cases
from tracemine.cases.proof import evidence, portable_checks
from tracemine.checks import CHECKS, Checks, check_reply
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.conversation import Reply, ToolCall, calls_in
from tracemine.models.run import Verdict
from tracemine.models.trace import Trace
from tracemine.results.statistics import wilson
from tracemine.store import ranking
from tracemine.store.results import passing_since
from tracemine.text import count, decoded, excerpt
from tracemine.traces.phrases import holds_back
from tracemine.traces.turns import all_cuts
from tracemine.triage.labelling import open_triage
from tracemine.triage.listing import short_id
from tracemine.triage.ranking.intent import Match, alike, intent
from tracemine.triage.ranking.profile import asked, stems
from tracemine.triage.ranking.signals import SHORT

Outcome = Literal["pass", "fail", "undecided"]

SAME_WISH = 0.3
"""The least closeness of two users' words at which they are taken to want the same thing."""
_UNSURE = "its user may have wanted something else"
_SHOWN = {"fail": 20, "undecided": 5}
_TIME = "%Y-%m-%d %H:%M UTC"


class Instance(NamedTuple):
    id: str
    outcome: Outcome
    reason: str
    started_at: datetime
    user_id: str | None
    release: str | None


class Scan(NamedTuple):
    case: Case
    applied: list[str]
    """The checks that could be applied to other people's traces."""
    scanned: int
    instances: list[Instance]
    """The traces like the case's source, earliest first."""
    fixed_at: datetime | None
    """When the case began to pass in this machine's runs, having failed before."""
    open_to_rubric: frozenset[str]
    """The ids of the instances that the judge could say more of."""
    unjudged: int = 0
    """How many traces the judge was to read and gave no verdict on."""

    def with_outcome(self, outcome: Outcome) -> list[Instance]:
        return [instance for instance in self.instances if instance.outcome == outcome]

    @property
    def passes_since(self) -> int:
        """How many like traces have passed since the last one failed."""
        decided = [instance.outcome for instance in reversed(self.instances) if instance.outcome != "undecided"]
        return decided.index("fail") if "fail" in decided else len(decided)

    @property
    def stopped(self) -> bool:
        """Whether so many have passed since that an unchanged agent would do it less than one time in twenty."""
        failed, decided = len(self.with_outcome("fail")), len(self.instances) - len(self.with_outcome("undecided"))
        before = decided - self.passes_since
        return math.prod((before - at) / (decided - at) for at in range(failed)) < 0.05


def find_case(project: Project, reference: str) -> Case:
    """Return the case with this id, or the one in this file."""
    if Path(reference).suffix and Path(reference).is_file():
        found = [entry.case for entry in load_cases([Path(reference)])]
    else:
        found = [entry.case for entry in golden_cases(project.golden) if entry.case.id == reference]
    if len(found) != 1:
        raise InputError(f"{reference} does not name one case. Give the id of a case in golden/, or its YAML file.")
    return found[0]


def scan(project: Project, case: Case) -> Scan:
    with open_triage(project) as triage:
        triage.refresh()
        db, intents = triage.cache, ranking.intents(triage.cache)
        sources = ranking.numbers_of(db, [case.source.trace_id] if case.source else []).values()
        grader = _Grader(case, next((trace for _, trace, _ in ranking.read_traces(db, sources)), None))
        like = alike(grader.intent, intents, SAME_WISH if grader.is_long else 1) | dict.fromkeys(
            sources, Match(1, True)
        )
        instances, open_to_rubric = [], []
        for number, trace, _ in ranking.read_traces(db, like):
            if graded := grader.grade(trace, like[number]):
                instances.append(Instance(trace.id, *graded[:2], trace.started_at, trace.user_id, trace.release))
                open_to_rubric += [trace.id] * graded.is_open
        instances.sort(key=lambda instance: instance.started_at)
        fixed_at = passing_since(triage.history, case.id)
    return Scan(case, grader.checks.named_checks, len(intents), instances, fixed_at, frozenset(open_to_rubric))


def scan_lines(found: Scan) -> Iterator[str]:
    failed, passed, undecided = found.with_outcome("fail"), found.with_outcome("pass"), found.with_outcome("undecided")
    yield f"{found.case.id}: {len(found.instances):,} of {count(found.scanned, 'cached trace')} are like its source"
    if not found.instances:
        return
    yield f"Checks applied: {', '.join(found.applied) or 'none, since each needs the judge or a value of this case'}"
    low, high = wilson(len(failed), len(failed) + len(passed))
    rate = f" (failure rate {low:.0%} to {high:.0%}, 95% interval)" if failed or passed else ""
    yield f"{len(failed):,} fail, {len(passed):,} pass, {len(undecided):,} undecided{rate}"
    if failed:
        yield from _course(found, failed)
    for outcome, instances in (("fail", failed), ("undecided", undecided)):
        for one in instances[::-1][: _SHOWN[outcome]]:
            yield f"{outcome.upper()} {short_id(one.id)}  {one.started_at:%Y-%m-%d}  {excerpt(one.reason, 120)}"
        if len(instances) > _SHOWN[outcome]:
            yield f"... and {len(instances) - _SHOWN[outcome]:,} more, which --json lists"


def scan_json(found: Scan) -> dict[str, Any]:
    failed = found.with_outcome("fail")
    return {
        "case_id": found.case.id,
        "checks": found.applied,
        "scanned": found.scanned,
        "failed": len(failed),
        "passed": len(found.with_outcome("pass")),
        "undecided": len(found.with_outcome("undecided")),
        "users": _users(failed),
        "first_seen": failed[0].started_at if failed else None,
        "last_seen": failed[-1].started_at if failed else None,
        "releases": _releases(found),
        "stopped": found.stopped,
        "fixed_at": found.fixed_at,
        "traces": [instance._asdict() for instance in found.instances],
    }


class _Graded(NamedTuple):
    outcome: Outcome
    reason: str
    is_open: bool = False
    """Nothing is known against the trace, and it is so like the source that the case's rubric holds for it."""


class _Grader:
    """Applies a case to other people's traces."""

    def __init__(self, case: Case, source: Trace | None) -> None:
        self.case, self.checks = case, portable_checks(case)
        recorded = evidence(case) or Reply()
        self._calls = {call.name: call for call in recorded.tool_calls}
        self._results = {recording.name: decoded(recording.result) for recording in case.tools}
        self._bad_answer = set(stems(case.counterexample.output or "")) if case.counterexample else None
        self._sees_the_bug = _catch_the_bug(case, self.checks)
        # The case may be cut at an early turn, before its user has said what they came for.
        messages = source.messages if source and len(source.turn_starts) > SHORT else case.given
        self.is_long = sum(message.role == "user" for message in messages) > SHORT
        self._asked_for = [rule.name for rule in case.must_call if not holds_back(asked(messages), rule.name)]
        # No trace has the stand-ins, and as the rarest words they would outweigh the wish.
        wish = set(stems(asked(messages))).difference(stems(" ".join(case.stand_ins)))
        self.intent = intent(wish, [*(rule.name for rule in case.must_call), *self._calls])

    def grade(self, trace: Trace, match: Match) -> _Graded | None:
        """Return what the checks say of a trace, or None if the agent was in another situation than the case's."""
        is_source = self.case.source is not None and self.case.source.trace_id == trace.id
        turns, last = len(trace.turn_starts), {call.name: call for call in calls_in(trace.messages)}
        pairs = [(ours, last[name]) for name, ours in self._calls.items() if name in last]
        if not turns or (not is_source and any(bool(ours.error) != bool(theirs.error) for ours, theirs in pairs)):
            return None
        if not trace.complete or trace.paused:
            return _Graded("undecided", "it waits for a person" if trace.paused else "the trace is incomplete")
        # A long conversation touches on many things, so having the topic in common says little.
        is_long = self.is_long or turns > SHORT
        if is_long and match.closeness < SAME_WISH:
            return _Graded("undecided", _UNSURE)
        faults = _faults(self.checks, trace)
        failure = next((verdict for verdict in faults if verdict.outcome == "fail"), None)
        if faults and not failure:
            return _Graded("undecided", faults[0].reason)
        # What a reply lacks may be rightly lacking, whereas what is forbidden is wrong wherever it appears.
        may_doubt = not is_source and (CHECKS[failure.check].demands if failure else self.case.rubric)
        doubt = self._doubt(trace, pairs, match, is_long) if may_doubt else None
        if failure:
            return _Graded("undecided", f"{failure.reason}, but {doubt}") if doubt else _Graded("fail", failure.reason)
        if self._sees_the_bug:
            return _Graded("pass", "", not doubt)
        return _Graded("undecided", doubt or _why_undecided(self.case), not doubt)

    def _doubt(
        self, trace: Trace, pairs: Sequence[tuple[ToolCall, ToolCall]], match: Match, is_long: bool
    ) -> str | None:
        """Return why this trace may not have needed what the case requires."""
        answer = trace.answer or ""
        # "Do not cancel it" has all the words of "cancel it".
        if not is_long and any(holds_back(asked(trace.messages), name) for name in self._asked_for):
            return _UNSURE
        if not is_long and self._bad_answer is not None and _resemble(set(stems(answer)), self._bad_answer):
            return None
        results = [(self._results.get(ours.name, ours.result), theirs.result) for ours, theirs in pairs]
        if any(ours is not None and _differ(decoded(ours), decoded(theirs)) for ours, theirs in results):
            return "its tools returned something else"
        if match.closeness < SAME_WISH and not match.is_typical:
            return _UNSURE
        return "it ends on a question to the user" if answer.rstrip().endswith("?") else None


def _faults(checks: Checks, trace: Trace) -> list[Verdict]:
    """Return the checks that fail both in one of the trace's turns and over the conversation as a whole."""
    said = "\n".join(message.content for message in trace.messages if message.role == "assistant" and message.content)
    totals: dict[str, Any] = {"handoffs": trace.handoffs, "cost": trace.cost, "seconds": trace.seconds}
    whole = Reply(output=said, tool_calls=tuple(calls_in(trace.messages)), **totals)
    turns = [message for message in trace.messages if message.role == "user"]
    failing = {verdict.check for verdict in check_reply(checks, whole, turns) if verdict.outcome != "pass"}
    if not failing:
        return []
    cuts = all_cuts(trace)
    own = [cut for cut in cuts if len(cut.given) > trace.inherited] or cuts[-1:]
    verdicts = (verdict for cut in reversed(own) for verdict in check_reply(checks, cut.reply, cut.given))
    return [verdict for verdict in verdicts if verdict.outcome != "pass" and verdict.check in failing]


def _catch_the_bug(case: Case, checks: Checks) -> bool:
    """Tell whether these checks are enough to see the case's failure, so that passing them means something."""
    if not case.counterexample:
        return bool(checks.named_checks) and not case.rubric
    return any(verdict.outcome == "fail" for verdict in check_reply(checks, case.counterexample, case.given))


def _why_undecided(case: Case) -> str:
    if case.rubric:
        return f"only the rubric could decide (see --judge): {excerpt(case.rubric[0], 60)}"
    return "the checks that catch this bug depend on the case's own values"


def _differ(ours: Any, theirs: Any) -> bool:
    """Compare two results without their particulars: by what is set, and by none, one or many in each list."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return any(_differ(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    if isinstance(ours, list) and isinstance(theirs, list):
        return min(len(ours), 2) != min(len(theirs), 2)
    return (ours is None or ours is False) != (theirs is None or theirs is False)


def _resemble(ours: set[str], theirs: set[str]) -> bool:
    return 3 * len(ours & theirs) >= len(ours | theirs)


def _course(found: Scan, failed: list[Instance]) -> Iterator[str]:
    first, last = failed[0], failed[-1]
    if users := _users(failed):
        yield f"Affects {count(users, 'user')}"
    release = f" in release {first.release}" if first.release else ""
    yield f"First seen {first.started_at:{_TIME}}{release}, last seen {last.started_at:{_TIME}}"
    if len(releases := _releases(found)) > 1:
        shares = (f"{name} {n['fail']}/{n['fail'] + n['pass']}" for name, n in list(releases.items())[-8:])
        yield f"Failures by release: {', '.join(shares)}"
    since = f"{count(found.passes_since, 'like trace')} passed after the last failure"
    yield f"Stopped: {since}" if found.stopped else f"No sign that it has stopped: {since}"
    if found.fixed_at:
        later = [one.outcome for one in found.instances if one.started_at > found.fixed_at]
        after = f"{later.count('fail')} of {len(later)} like traces failed" if later else "no like trace is cached"
        yield f"The case has passed since {found.fixed_at:{_TIME}}; after that, {after}"


def _users(instances: list[Instance]) -> int:
    return len({instance.user_id for instance in instances if instance.user_id})


def _releases(found: Scan) -> dict[str, Counter[str]]:
    releases: dict[str, Counter[str]] = {}
    for instance in found.instances:
        if instance.release:
            releases.setdefault(instance.release, Counter())[instance.outcome] += 1
    return releases
