"""What known_failing excuses: the failures that the counterexample has too, and no others."""

from collections.abc import Iterator

from tracemine.checks import check_reply
from tracemine.checks.names import forbids
from tracemine.checks.proof import given_to
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import Reply
from tracemine.models.run import Trial, Verdict

ON_ACTS = ("must_not_call", "no_other_calls_to", "must_not_hand_off")
_NEED_A_RUN = ("rubric", "custom", "expect_state")

Offence = tuple[str, ...]
"""A check, and for a prohibition the entry that is broken and the tool or agent that breaks it."""


def beyond_the_bug(case: Case, trial: Trial) -> tuple[str, ...]:
    """Return the checks that a trial fails in some way that the case's counterexample does not."""
    failed = (verdict for verdict in trial.verdicts if verdict.outcome == "fail")
    return tuple(dict.fromkeys(verdict.check for verdict in failed if not _is_excused(case, trial, verdict)))


def offences(case: Case, checks: Checks, reply: Reply) -> set[Offence]:
    """Return each way in which a reply fails to pass one part of a case."""
    return {
        (verdict.check, *detail)
        for verdict in check_reply(checks, reply, given_to(case))
        if verdict.outcome != "pass"
        for detail in [(), *_details(case, checks, reply, verdict.check)]
    }


def _is_excused(case: Case, trial: Trial, verdict: Verdict) -> bool:
    check, bug = verdict.check, case.counterexample
    checks: Checks = next((point for point in case.checkpoints if point.name == verdict.checkpoint), case)
    reply = trial.reply or Reply()
    if verdict.turn:
        checks = case.turns[verdict.turn - 1]
        reply = trial.turns[verdict.turn - (case.input is None)].reply if trial.turns else reply
    details = list(_details(case, checks, reply, check))
    # Where the counterexample cannot say, a failure is taken for the bug, unless it is a forbidden act.
    is_act = check in ON_ACTS or (check == "must_call" and details)
    if not is_act and (not bug or verdict.turn or check in _NEED_A_RUN):
        return True
    made = {(check, *detail) for detail in [(), *details]}
    return bug is not None and made <= offences(case, checks, bug)


def _details(case: Case, checks: Checks, reply: Reply, check: str) -> Iterator[tuple[str, ...]]:
    """Yield what breaks a prohibition, by trying the check itself on one entry and one name at a time."""

    def breaks(entry: object, **part: object) -> bool:
        narrowed = Checks.model_construct(None, **{"must_call": checks.must_call, check: (entry,)})
        verdicts = check_reply(narrowed, reply.model_copy(update=part), given_to(case))
        return any(verdict.check == check and verdict.outcome == "fail" for verdict in verdicts)

    tools = {call.name for call in reply.tool_calls}
    if check == "must_not_call":
        for name in tools:
            calls = tuple(call for call in reply.tool_calls if call.name == name)
            yield from ((repr(rule), name) for rule in checks.must_not_call if breaks(rule, tool_calls=calls))
    elif check == "must_call":
        yield from ((repr(want),) for want in checks.must_call if want.times == 0 and breaks(want))
    elif check == "no_other_calls_to":
        guarded = (name for name in tools if any(forbids(rule, name) for rule in checks.no_other_calls_to))
        yield from ((name,) for name in guarded if breaks(name))
    elif check == "must_not_hand_off":
        yield from ((to,) for to in reply.handoffs for rule in checks.must_not_hand_off if breaks(rule, handoffs=(to,)))
    elif check == "must_not_include":
        yield from ((phrase,) for phrase in checks.must_not_include if breaks(phrase))
