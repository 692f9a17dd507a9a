"""Putting a case's rubric to the judge, for the traces that a scan's checks leave open."""

import re
from collections.abc import Callable

from tracemine.checks import Checks
from tracemine.errors import InputError
from tracemine.judge.ask import total
from tracemine.judge.judge import Judge
from tracemine.judge.prompt import request_for
from tracemine.judge.request import JudgeStopped
from tracemine.models.question import Question
from tracemine.store import cache
from tracemine.store.retention import open_cache
from tracemine.text import count, dollars
from tracemine.triage.scan import Instance, Outcome, Scan

_OWN_CRITERIA = "it meets the criteria that hold for anyone, but the others name the case's own values"
_SEVERITY = ("pass", "undecided", "fail")


def with_rubric(found: Scan, judge: Judge, limit: int, announce: Callable[[str], None]) -> Scan:
    """Have the judge decide the newest traces that only it can. If it stops, the others are left undecided."""
    case, settings = found.case, judge.settings
    # A criterion with this customer's amount or name in it would fail everyone else.
    own = re.compile("|".join([r"\d", *map(re.escape, case.stand_ins)]), re.IGNORECASE)
    if not (criteria := [criterion for criterion in case.rubric if not own.search(criterion)]):
        raise InputError(f"{case.id} has no rubric that holds for other users. Add one that names no number or person.")
    judge.require_credentials()
    rubric, whole = Checks.model_validate({"rubric": criteria}), case.model_copy(update={"history": ()})
    newest = [one.id for one in reversed(found.instances) if one.id in found.open_to_rubric][: limit or None]
    with open_cache(judge.project) as db:
        traces = filter(None, [cache.get_trace(db, trace_id) for trace_id in newest])
    asking = [(trace.id, question) for trace in traces for question in judge.questions(whole, rubric, trace.messages)]
    low, high = (
        total([judge.spend.expect(request_for(q, model, judge.system)) for model in models for _, q in asking])
        for models in ([settings.cheap], {settings.cheap, settings.strict})
    )
    cost = "at an unknown cost" if low is None or high is None else f"for about {dollars(low)} to {dollars(high)}"
    announce(f"The judge will read {count(len(newest), 'redacted trace')} {cost}.")

    def rule(job: tuple[str, Question]) -> tuple[Outcome, str]:
        try:
            ruling = judge.rule(job[1])
        except JudgeStopped as stop:
            return "undecided", str(stop)
        if ruling.outcome == "pass" and len(criteria) < len(case.rubric):
            return "undecided", _OWN_CRITERIA
        return ("undecided" if ruling.outcome == "error" else ruling.outcome), ruling.reason

    worst: dict[str, tuple[Outcome, str]] = {}
    for (trace_id, _), verdict in zip(asking, judge.models.each(rule, asking), strict=True):
        worst[trace_id] = max(worst.get(trace_id, verdict), verdict, key=lambda pair: _SEVERITY.index(pair[0]))
    unread: tuple[Outcome, str] = "undecided", "the judge did not read it: see --limit"
    verdicts = dict.fromkeys(found.open_to_rubric, unread) | worst
    instances = [Instance._make((one.id, *verdicts.get(one.id, one[1:3]), *one[3:])) for one in found.instances]
    unjudged = sum(outcome == "undecided" and reason != _OWN_CRITERIA for outcome, reason in worst.values())
    return found._replace(applied=[*found.applied, "rubric"], instances=instances, unjudged=unjudged)
