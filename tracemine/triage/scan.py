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
from tracemine.store.database import open_database
from tracemine.store.results import passing_since
from tracemine.store.retention import open_cache
from tracemine.text import count, decoded, excerpt
from tracemine.traces.turns import all_cuts
from tracemine.triage.listing import short_id
from tracemine.triage.ranking.profile import alike, asked, intent, stems
from tracemine.triage.ranking.signals import SHORT

Outcome = Literal["pass", "fail", "undecided"]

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
        return math.prod((decided - self.passes_since - at) / (decided - at) for at in range(failed)) < 0.05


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
    checks, recorded = portable_checks(case), evidence(case) or Reply()
    tools = [rule.name for rule in case.must_call] + [call.name for call in recorded.tool_calls]
    with open_cache(project) as db:
        intents = {
            number: intent(trace.messages, (call.name for call in trace.tool_calls))
            for number, trace, _ in ranking.read_traces(db)
        }
        source = ranking.numbers_of(db, [case.source.trace_id] if case.source else []).values()
        numbers = {*alike(intent(case.given, tools), intents), *source}
        instances = [
            Instance(trace.id, *judged, trace.started_at, trace.user_id, trace.release)
            for _, trace, _ in ranking.read_traces(db, numbers)
            if (judged := _judge(case, checks, trace))
        ]
    instances.sort(key=lambda instance: instance.started_at)
    with open_database(project.state, "history") as db:
        return Scan(case, checks.named_checks, len(intents), instances, passing_since(db, case.id))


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


def _judge(case: Case, checks: Checks, trace: Trace) -> tuple[Outcome, str] | None:
    """Return what the checks say of a trace, or None if the agent was in another situation than the case's."""
    recorded, calls = evidence(case) or Reply(), calls_in(trace.messages)
    pairs = list(_same_tools(recorded.tool_calls, calls))
    elsewhere = any(bool(ours.error) != bool(theirs.error) for ours, theirs in pairs)
    if not trace.turn_starts or (elsewhere and not _is_source(case, trace)):
        return None
    if not trace.complete:
        return "undecided", "the trace is incomplete"
    faults = _faults(checks, trace)
    if not (failure := next((verdict for verdict in faults if verdict.outcome == "fail"), None)):
        if faults:
            return "undecided", faults[0].reason
        return ("pass", "") if _catch_the_bug(case, checks) else ("undecided", _why_undecided(case))
    # What a reply lacks may be rightly lacking, whereas what is forbidden is wrong wherever it appears.
    lacks = CHECKS[failure.check].demands
    if lacks and (doubt := _doubt(case, trace, pairs)):
        return "undecided", f"{failure.reason}, but {doubt}"
    return "fail", failure.reason


def _doubt(case: Case, trace: Trace, pairs: Sequence[tuple[ToolCall, ToolCall]]) -> str | None:
    """Return why this trace may not have needed what the case requires."""
    if _is_source(case, trace) or (case.counterexample and _resemble(trace.answer, case.counterexample.output)):
        return None
    recorded = {recording.name: recording.result for recording in case.tools}
    results = [(recorded.get(ours.name, ours.result), theirs.result) for ours, theirs in pairs]
    if any(ours is not None and _differ(decoded(ours), decoded(theirs)) for ours, theirs in results):
        return "its tools returned something else"
    if len(trace.turn_starts) > SHORT and not _resemble(asked(trace.messages), asked(case.given)):
        return "this long conversation asked for other things"
    return "it ends on a question to the user" if (trace.answer or "").rstrip().endswith("?") else None


def _is_source(case: Case, trace: Trace) -> bool:
    return case.source is not None and case.source.trace_id == trace.id


def _faults(checks: Checks, trace: Trace) -> list[Verdict]:
    """Return the checks that fail both in one of the trace's turns and over the conversation as a whole."""
    cuts = all_cuts(trace)
    own = [cut for cut in cuts if len(cut.given) > trace.inherited] or cuts[-1:]
    said = "\n".join(message.content for message in trace.messages if message.role == "assistant" and message.content)
    totals: dict[str, Any] = {"handoffs": trace.handoffs, "cost": trace.cost, "seconds": trace.seconds}
    whole = Reply(output=said, tool_calls=tuple(calls_in(trace.messages)), **totals)
    turns = [message for message in trace.messages if message.role == "user"]
    failing = {verdict.check for verdict in check_reply(checks, whole, turns) if verdict.outcome != "pass"}
    verdicts = (verdict for cut in reversed(own) for verdict in check_reply(checks, cut.reply, cut.given))
    return [verdict for verdict in verdicts if verdict.outcome != "pass" and verdict.check in failing]


def _catch_the_bug(case: Case, checks: Checks) -> bool:
    """Tell whether these checks are enough to see the case's failure, so that passing them means something."""
    if not case.counterexample:
        return bool(checks.named_checks) and not case.rubric
    return any(verdict.outcome == "fail" for verdict in check_reply(checks, case.counterexample, case.given))


def _why_undecided(case: Case) -> str:
    if case.rubric:
        return f"only the rubric could decide: {excerpt(case.rubric[0], 60)}"
    return "the checks that catch this bug depend on the case's own values"


def _same_tools(ours: Sequence[ToolCall], theirs: Sequence[ToolCall]) -> Iterator[tuple[ToolCall, ToolCall]]:
    """Pair the last call of each tool that both made."""
    last, other = ({call.name: call for call in calls} for calls in (ours, theirs))
    return ((last[name], other[name]) for name in last.keys() & other.keys())


def _differ(ours: Any, theirs: Any) -> bool:
    """Compare two results without their particulars: by what is set, and by none, one or many in each list."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return any(_differ(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    if isinstance(ours, list) and isinstance(theirs, list):
        return min(len(ours), 2) != min(len(theirs), 2)
    return (ours is None or ours is False) != (theirs is None or theirs is False)


def _resemble(text: str | None, other: str | None) -> bool:
    ours, theirs = set(stems(text or "")), set(stems(other or ""))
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
