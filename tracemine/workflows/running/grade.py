"""The deterministic verdicts on a transcript, and what is left for the judge."""

import re
from collections.abc import Sequence

from tracemine.agents.recordings import NOT_RECORDED
from tracemine.checks import check_reply, check_state, partial_credit
from tracemine.checks.matching import name_matches
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import ToolCall, final_answer
from tracemine.models.reply import Reply
from tracemine.models.treatment import PROHIBITIONS, forbidden_names, prohibitions
from tracemine.models.verdict import ERROR, Verdict
from tracemine.text import as_text
from tracemine.workflows.running.transcript import Section

# Once broken, these stay broken whatever the agent goes on to do.
_PROHIBITIONS = (*PROHIBITIONS, "must_not_hand_off")

NO_ANSWER = "the agent gave neither an answer nor a tool call"
NO_CALL_LIST = 'the agent did not say which tools it called; add "tool_calls" to its reply, as [] if there were none'
_NO_HANDOFF_LIST = 'must_not_hand_off needs "handoffs" in the reply, as [] if there were none'


def check_section(section: Section) -> list[Verdict]:
    """Return the verdicts that need neither a model nor the user's code."""
    checks, reply = section.checks, section.reply
    verdicts = check_reply(checks, reply, section.given)
    if (checks.equals is not None or checks.must_be_json) and reply.output != final_answer(section.conversation):
        # Phrases are sought in all that the agent said, but only its last answer can equal something or be JSON.
        last = reply.model_copy(update={"output": final_answer(section.conversation)})
        pairs = zip(verdicts, check_reply(checks, last, section.given), strict=True)
        verdicts = [of_last if of_all.check in ("equals", "must_be_json") else of_all for of_all, of_last in pairs]
    for at, verdict in enumerate(verdicts):
        if verdict.kind == "trajectory" and verdict.outcome == "pass" and (doubt := _doubt(verdict.check, section)):
            verdicts[at] = verdict.model_copy(update={"outcome": "error", "reason": doubt, "graded_by": ERROR})
    if checks.expect_state is not None:
        if section.after is None:
            verdicts.append(undecided("expect_state", "the state was not read in this trial; run the case again"))
        else:
            verdicts.append(check_state(checks, section.before, section.after))
    return section.label(verdicts)


def _doubt(check: str, section: Section) -> str | None:
    """Return why it proves nothing that the check was not seen to be broken."""
    checks, testimony = section.checks, section.testimony
    if check == "must_not_hand_off":
        return None if all(turn.handoffs for turn in testimony) else _NO_HANDOFF_LIST
    if all(turn.calls and not turn.hints for turn in testimony) or check not in prohibitions(checks):
        return None
    if not all(turn.calls for turn in testimony):
        return NO_CALL_LIST
    seen = {call.name for call in section.reply.tool_calls}
    words = {word for turn in testimony for word in re.findall(r"\w(?:[\w./-]*\w)?", as_text(turn.hints)) if turn.hints}
    for rule in forbidden_names(checks).get(check, ()):
        if any(name_matches(rule, word) for word in words - seen):
            return f'the reply may tell of a call to {rule} that is not in "tool_calls"; list each call there, by name'
    return None


def is_silent(reply: Reply) -> bool:
    return not (reply.tool_calls or reply.handoffs or (reply.output or "").strip().strip("\u200b\ufeff"))


def undecided(check: str, reason: str, criterion: str | None = None) -> Verdict:
    return Verdict(check=check, kind="outcome", outcome="error", reason=reason, graded_by=ERROR, criterion=criterion)


def first_miss(calls: Sequence[ToolCall]) -> int | None:
    return next((at for at, call in enumerate(calls) if call.error == NOT_RECORDED), None)


def miss_fault(call: ToolCall) -> str:
    args = f"args: {as_text(call.args)}, " if isinstance(call.args, dict) and call.args else ""
    entry = f"- {{name: {call.name if call.name.isidentifier() else repr(call.name)}, {args}result: ...}}"
    return f"no recorded result for {call.name}; if the call is right, add this under tools:\n{entry}"


def already_broken(section: Section) -> list[Verdict]:
    """Return the failures in a section that was cut short, by a miss or a fault, that nothing could have put right."""
    calls = section.reply.tool_calls

    def failures(made: Sequence[ToolCall]) -> dict[str, Verdict]:
        verdicts = check_reply(section.checks, section.reply.model_copy(update={"tool_calls": made}), section.given)
        return {verdict.check: verdict for verdict in verdicts if verdict.outcome == "fail"}

    broken = {check: verdict for check, verdict in failures(calls).items() if check in _PROHIBITIONS}
    if never := tuple(call for call in section.checks.must_call if call.times == 0):
        verdicts = check_reply(Checks(must_call=never), section.reply, section.given)
        broken |= {verdict.check: verdict for verdict in verdicts if verdict.outcome == "fail"}
    if (at := first_miss(calls)) is not None:
        # What follows a miss is the agent's answer to a 404, so of that only a forbidden call counts against it.
        broken = {check: verdict for check, verdict in broken.items() if check == "must_not_call"}
        without_it = failures(calls[:at])
        had_it_worked = failures([*calls[:at], calls[at].model_copy(update={"error": None})])
        broken |= {check: v for check, v in had_it_worked.items() if check in _PROHIBITIONS or check not in without_it}
    return section.label([verdict for verdict in broken.values() if verdict.kind == "trajectory"])


def for_the_judge(sections: Sequence[Section], verdicts: Sequence[Verdict]) -> list[Section]:
    """Return the sections whose rubric can still change the verdict or, for a checkpoint, the credit."""
    return [
        section
        for section in sections
        if section.checks.rubric
        and all(v.outcome == "pass" for v in verdicts if section.checkpoint is None or section.owns(v))
    ]


def credit(case: Case, verdicts: Sequence[Verdict]) -> float | None:
    if not case.checkpoints:
        return None
    outcomes = [{v.outcome for v in verdicts if v.checkpoint == point.name} for point in case.checkpoints]
    return partial_credit(case.checkpoints, [found == {"pass"} for found in outcomes])
