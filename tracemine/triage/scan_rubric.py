"""Putting a case's rubric to the judge, for the traces that a scan's checks leave open."""

import re
from collections.abc import Callable, Sequence
from threading import Lock

from tracemine.cases.case import Case
from tracemine.errors import InputError
from tracemine.judge.ask import total
from tracemine.judge.judge import Judge
from tracemine.judge.prompt import request_for
from tracemine.judge.request import JudgeStopped, digest
from tracemine.models.question import Question
from tracemine.store import cache, readings
from tracemine.store.database import Database
from tracemine.store.retention import open_cache
from tracemine.text import count, dollars
from tracemine.triage.scan import Instance, Outcome, Scan

_Said = tuple[Outcome, str]

_OWN_CRITERIA = "it meets the criteria that hold for anyone, but the others name the case's own values"
_SEVERITY = ("pass", "undecided", "fail")


def with_rubric(found: Scan, judge: Judge, limit: int, announce: Callable[[str], None]) -> Scan:
    """Have the judge decide the newest traces that only it can. If it stops, the others are left undecided."""
    case = found.case
    # A criterion with this customer's amount or name in it would fail everyone else.
    own = re.compile("|".join([r"\d", *map(re.escape, case.stand_ins)]), re.IGNORECASE)
    if not (criteria := [criterion for criterion in case.rubric if not own.search(criterion)]):
        raise InputError(f"{case.id} has no rubric that holds for other users. Add one that names no number or person.")
    judge.require_credentials()
    newest = [one.id for one in reversed(found.instances) if one.id in found.open_to_rubric][: limit or None]
    worst: dict[str, _Said] = {}
    with open_cache(judge.project) as db:
        for trace_id, (outcome, reason) in _verdicts(db, judge, case, criteria, newest, announce):
            is_partial = outcome == "pass" and len(criteria) < len(case.rubric)
            said: _Said = ("undecided", _OWN_CRITERIA) if is_partial else (outcome, reason)
            worst[trace_id] = max(worst.get(trace_id, said), said, key=lambda pair: _SEVERITY.index(pair[0]))
    unread: _Said = "undecided", "the judge did not read it: see --limit"
    verdicts = dict.fromkeys(found.open_to_rubric, unread) | worst
    instances = [Instance._make((one.id, *verdicts.get(one.id, one[1:3]), *one[3:])) for one in found.instances]
    unjudged = sum(outcome == "undecided" and reason != _OWN_CRITERIA for outcome, reason in worst.values())
    return found._replace(applied=[*found.applied, "rubric"], instances=instances, unjudged=unjudged)


def _verdicts(
    db: Database, judge: Judge, case: Case, criteria: Sequence[str], ids: Sequence[str], announce: Callable[[str], None]
) -> list[tuple[str, _Said]]:
    """Return a verdict on each trace for each criterion. They are kept in the cache, since the history is for good."""
    known: list[tuple[str, _Said]] = []
    asking: list[tuple[str, str, Question]] = []
    alone = case.model_copy(update={"history": ()})
    for trace in filter(None, [cache.get_trace(db, trace_id) for trace_id in ids]):
        question, shown = Question(criterion="", messages=trace.messages), None
        for criterion in criteria:
            key = digest(judge.version, criterion, question.model_dump())
            if stored := readings.scan_verdict(db, trace.id, key):
                known.append((trace.id, stored))
            else:
                shown = shown or judge.redacted(alone, question)
                asking.append((trace.id, key, shown.model_copy(update={"criterion": criterion})))
    low, high = (
        total([judge.spend.expect(request_for(q, model, judge.system)) for model in models for *_, q in asking])
        for models in ([judge.settings.cheap], {judge.settings.cheap, judge.settings.strict})
    )
    cost = "at an unknown cost" if low is None or high is None else f"for about {dollars(low)} to {dollars(high)}"
    announce(f"The judge will read {count(len({job[0] for job in asking}), 'redacted trace')} {cost}.")
    saving = Lock()

    def rule(job: tuple[str, str, Question]) -> tuple[str, _Said]:
        trace_id, key, question = job
        try:
            ruling = judge.rule(question, afresh=True)
        except JudgeStopped as stop:
            return trace_id, ("undecided", str(stop))
        if (outcome := ruling.outcome) == "error":
            return trace_id, ("undecided", ruling.reason)
        with saving:
            readings.save_scan_verdict(db, trace_id, key, outcome, ruling.reason)
        return trace_id, (outcome, ruling.reason)

    return known + judge.models.each(rule, asking)
